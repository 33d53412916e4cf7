#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "nvbandwidth/model/gpu.hpp"

namespace nvbandwidth {

// How a buffer becomes addressable by a GPU. Direct to Ipc are in order of preference.
// The rest are not routes, but take their place in a cell: they say what carried the data.
enum class Route : std::uint8_t { None, Direct, Fabric, Fd, Ipc, MpiHost, MpiDevice, Nccl };

// "none", "direct", "fabric", "fd", "ipc", "mpi-host", "mpi-device" or "nccl".
std::string_view nameOf(Route route);

// Something that went wrong on one rank.
struct Fault {
    std::string call;  // The driver function, such as "cuMemCreate"; empty when it was not the driver.
    int code = 0;      // Its CUresult.
    std::string message;
    int rank = 0;

    template <class Archive>
    void serialize(Archive& archive) {
        archive(call, code, message, rank);
    }
};

struct RouteAttempt {
    Route route = Route::None;
    Fault fault;
};

// The outcome of the trials by which one GPU tried to reach the memory of another.
struct PairRoute {
    bool tried = false;  // Whether the run has any use for this pair.
    Route route = Route::None;
    bool corrupt = false;                // The route maps, and its trial copy arrived wrong.
    std::vector<RouteAttempt> failures;  // Routes that the topology rules out are not attempted.
};

class RouteTable {
public:
    RouteTable() = default;
    explicit RouteTable(std::size_t gpuCount) : gpuCount_(gpuCount), pairs_(gpuCount * gpuCount) {}

    [[nodiscard]] bool empty() const { return pairs_.empty(); }
    [[nodiscard]] PairRoute& at(GpuId accessor, GpuId owner) {
        return pairs_.at(accessor * gpuCount_ + owner);
    }
    [[nodiscard]] const PairRoute& at(GpuId accessor, GpuId owner) const {
        return pairs_.at(accessor * gpuCount_ + owner);
    }

private:
    std::size_t gpuCount_ = 0;
    std::vector<PairRoute> pairs_;
};

}  // namespace nvbandwidth
