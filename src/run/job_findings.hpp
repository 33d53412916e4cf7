// What there is to say of a job before anything is measured.
#pragma once

#include "nvbandwidth/run/preparation.hpp"

namespace nvbandwidth {

// One error for each reason why GPUs cannot be used.
std::vector<Finding> gpusThatAreOut(const Topology& topology);

// One finding for each cause, over both route tables.
std::vector<Finding> missingRoutes(const Topology& topology, const Settings& settings);

// What a reader must know to take the figures rightly.
std::vector<Finding> caveats(const Topology& topology, const Settings& settings,
                             const std::vector<Prepared>& testcases);

bool ranksShareGpus(const Topology& topology);

}  // namespace nvbandwidth
