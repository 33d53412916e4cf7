#pragma once

#include <optional>
#include <string>

namespace nvbandwidth {

// What a launcher tells a process through its environment, before MPI starts.
struct LaunchInfo {
    bool launched = false;
    int rank = 0;
    int size = 1;                  // 0 when the launcher does not say.
    std::optional<int> localRank;  // Among the ranks of this host.
    bool srunWithoutMpi = false;   // One of several Slurm tasks that have no way to find each other.
};

LaunchInfo readLaunchInfo();

std::string hostName();

}  // namespace nvbandwidth
