#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "nvbandwidth/model/report.hpp"

namespace nvbandwidth {

// A --minBandwidth value. It holds for every bandwidth testcase when none is named.
struct Floor {
    std::string testcase;
    double gbps = 0;
};

struct Expectations {
    bool check = false;
    std::vector<Floor> floors;
    std::optional<Report> baseline;
    double tolerancePercent = 5;
};

// Sets the nominal rate of each measured cell from the topology, where it is known.
void assignNominalRates(const Topology& topology, Matrix& matrix);

// Indices into Matrix::cells of the cells that look slow beside comparable ones, and so deserve a second
// look.
std::vector<std::size_t> suspectCells(const Topology& topology, const Matrix& matrix);

// Adds the findings on speed, in place of any from an earlier call, and the verdict if a check is asked for.
void judge(Report& report, const Expectations& expectations);

}  // namespace nvbandwidth
