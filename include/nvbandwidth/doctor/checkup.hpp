#pragma once

#include <string>
#include <vector>

#include "nvbandwidth/model/report.hpp"

namespace nvbandwidth {

// The lines of --doctor. Pure: it judges only what is in the topology.
std::vector<DoctorCheck> examine(const Topology& topology);

// Why MPI must not be given GPU pointers in this job; empty when that is safe. Pure.
std::string whyMpiCannotTakeGpuBuffers(const Topology& topology);

}  // namespace nvbandwidth
