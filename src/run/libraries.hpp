// Makes MPI and NCCL ready to carry GPU data.
#pragma once

#include "nvbandwidth/run/crew.hpp"
#include "nvbandwidth/run/preparation.hpp"

namespace nvbandwidth {

// Settles --mpiBuffers auto, and says which it is and why. Gives an obstacle when a forced choice would
// crash.
std::optional<TestcaseResult> chooseMpiBuffers(const Topology& topology, Settings& settings,
                                               std::vector<Finding>& findings);

// Gives an obstacle when NCCL is missing, which waives its testcases, or fails to start.
std::optional<TestcaseResult> startNccl(Crew& crew);

}  // namespace nvbandwidth
