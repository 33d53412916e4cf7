// Decides which groups of transfers run at the same time.
#pragma once

#include <vector>

#include "nvbandwidth/planning/leg.hpp"

namespace nvbandwidth {

using LegGroup = std::vector<Leg>;
using Round = std::vector<LegGroup>;

class Scheduler {
public:
    explicit Scheduler(const Topology& topology);

    // Packs a batch into rounds. Groups never share a round with one that uses the same GPU. Under Auto they
    // share one only where the topology says that they share no link: on NVSwitch, or on different machines.
    [[nodiscard]] std::vector<Round> pack(std::vector<LegGroup> batch, Schedule schedule) const;

private:
    [[nodiscard]] std::vector<int> resourcesOf(const LegGroup& group, Schedule schedule) const;

    // By GpuId: one number for each physical GPU, and further ones for each machine.
    std::vector<int> devices_;
    std::vector<int> machines_;
};

}  // namespace nvbandwidth
