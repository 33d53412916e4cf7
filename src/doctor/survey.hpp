#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nvbandwidth/model/report.hpp"

namespace nvbandwidth::doctor {

// What a check finds for one GPU or one rank. The text does not say which, so that equal ones can merge.
struct Observation {
    CheckStatus status = CheckStatus::Unknown;
    std::string text;
    std::string fix;

    Observation(CheckStatus level, std::string_view what, std::string_view remedy = "")
        : status(level), text(what), fix(remedy) {}
};

// Empty where the check does not apply.
using Outcome = std::optional<Observation>;

// Runs checks over a job, and writes one line for all the GPUs or ranks that agree.
class Survey {
public:
    using Check = std::function<Outcome(GpuId)>;

    explicit Survey(const Topology& topology);

    [[nodiscard]] const Topology& topology() const { return topology_; }
    // One entry for each usable device, however many ranks have it.
    [[nodiscard]] const std::vector<GpuId>& devices() const { return devices_; }

    void eachDevice(std::string_view topic, const Check& check);
    // The check is given the rank's GPU, whose id is the rank.
    void eachRank(std::string_view topic, const Check& check);
    void add(std::string_view topic, const Observation& observation);

    [[nodiscard]] std::vector<DoctorCheck> lines() && { return std::move(lines_); }

private:
    using Naming = std::function<std::string(const std::vector<GpuId>&)>;

    void merge(std::string_view topic, const std::vector<GpuId>& subjects, const Check& check,
               const Naming& name);
    [[nodiscard]] std::string nameRanks(const std::vector<GpuId>& ranks) const;

    const Topology& topology_;
    std::vector<GpuId> devices_;
    std::vector<DoctorCheck> lines_;
};

void checkLinks(Survey& survey);
void checkModes(Survey& survey);
void checkRdma(Survey& survey);

}  // namespace nvbandwidth::doctor
