#pragma once

#include <algorithm>
#include <string>

#include "nvbandwidth/testcases/testcase.hpp"

namespace nvbandwidth::testing {

// GPUs in one NVSwitch domain, each with a route to every other: one for each rank, or all in one process.
inline Topology rack(int gpuCount, int gpusPerHost, bool oneProcess = false) {
    Topology topology;
    for (int id = 0; id < gpuCount; ++id) {
        if (!oneProcess || id == 0) {
            const std::string host = "host" + std::to_string(id / gpusPerHost);
            topology.processes.push_back({.host = host, .bootId = host, .numaNodes = {0, 1}});
        }
        Gpu gpu{.rank = oneProcess ? 0 : id,
                .matrixIndex = id,
                .name = "model",
                .uuid = "GPU-" + std::to_string(id),
                .computeCapability = 100,
                .freeBytes = 79 * gibibyte,
                .multicast = true};
        gpu.links.nvlinks = NvLinks{.live = 18, .gbpsPerLink = 50, .toSwitch = 18};
        gpu.links.fabric = Fabric{.clusterUuid = "cluster", .ready = true};
        topology.gpus.push_back(gpu);
        if (oneProcess || id == 0) {
            topology.processGpus.push_back(id);
        }
    }
    topology.deviceRoutes = RouteTable(gpuCount);
    for (int accessor = 0; accessor < gpuCount; ++accessor) {
        for (int owner = 0; owner < gpuCount; ++owner) {
            topology.deviceRoutes.at(accessor, owner) = {accessor != owner,
                                                         oneProcess ? Route::Direct : Route::Fabric};
        }
    }
    return topology;
}

inline Plan planOf(const std::string& name, const Topology& topology, const Settings& settings = {}) {
    const TestcaseList table = allTestcases();
    return std::get<Plan>((*std::ranges::find(table, name, &Testcase::name))->plan(topology, settings));
}

}  // namespace nvbandwidth::testing
