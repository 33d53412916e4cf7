#pragma once

#include <set>
#include <string>
#include <vector>

#include "fleet.hpp"
#include "nvbandwidth/model/report.hpp"

namespace nvbandwidth::analysis {

// Something seen of a GPU that could make it slow.
struct Clue {
    std::string code;
    Severity severity = Severity::Warning;
    std::string text;  // "NVLink 7 is down"
    std::string fix;
    bool standsAlone = true;  // Worth telling even if the GPU is not slow.
    bool failsCheck = false;  // Proof enough, even if no testcase used the link.
};

// The most telling first.
std::vector<Clue> cluesAbout(const Fleet& fleet, GpuId id, const Settings& settings);

// One finding for each kind of clue, on the GPUs that are not among `alreadyNamed`.
std::vector<Finding> evidenceFindings(const Fleet& fleet, const Settings& settings,
                                      const std::set<GpuId>& alreadyNamed);

}  // namespace nvbandwidth::analysis
