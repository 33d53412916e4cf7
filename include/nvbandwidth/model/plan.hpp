#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "nvbandwidth/model/matrix.hpp"
#include "nvbandwidth/model/settings.hpp"

namespace nvbandwidth {

enum class Memory : std::uint8_t {
    Device,
    Host,       // Pinned, near the GPU.
    Pageable,   // The rank's own memory, which needs no GPU.
    Multicast,  // Of the team that the GPU leads.
    Backing,    // The GPU's share of a multicast object.
};

// Buffers are named by place and slot, so that testcases reuse them. Destinations count up from 1.
inline constexpr int sourceSlot = 0;
inline constexpr int destinationSlot = 1;
inline constexpr int chainSlot = -1;
inline constexpr std::uint64_t chainBytes = 2 * mebibyte;

struct Endpoint {
    Memory memory = Memory::Device;
    GpuId gpu = noGpu;  // noGpu where the operation has no such end.
    int slot = sourceSlot;
    std::uint64_t offset = 0;  // A multiple of 16.
    int numaNode = -1;         // Of host memory; -1 for the GPU's own node.
};

enum class Operation : std::uint8_t {
    CopyEngine,
    Sm,
    Tma,
    TwoWaySm,  // Also moves as many bytes back, between the opposite slots.
    ReadOnly,
    WriteOnly,
    Chase,
    ChaseTma,
    MulticastStore,
    MulticastAdd,
    MulticastLoadSum,
    Mpi,
    MpiPingPong,  // Two-way, like TwoWaySm.
    NcclSend,
    NcclAllReduce,
};

constexpr bool usesMpi(Operation operation) {
    return operation == Operation::Mpi || operation == Operation::MpiPingPong;
}
constexpr bool usesNccl(Operation operation) {
    return operation == Operation::NcclSend || operation == Operation::NcclAllReduce;
}
// A library carries the data, so no GPU needs a route to another's memory.
constexpr bool usesNetwork(Operation operation) {
    return usesMpi(operation) || usesNccl(operation);
}
constexpr bool isChase(Operation operation) {
    return operation == Operation::Chase || operation == Operation::ChaseTma;
}
constexpr bool measuresLatency(Operation operation) {
    return isChase(operation) || operation == Operation::MpiPingPong;
}

struct CellRef {
    int matrix = 0;
    int row = 0;
    int column = 0;

    auto operator<=>(const CellRef&) const = default;
};

struct Transfer {
    Operation operation = Operation::CopyEngine;
    GpuId executor = noGpu;
    Endpoint source;
    Endpoint destination;
    std::uint64_t bytes = 0;
    // A cell is the bytes of all the transfers that name it, over their common span.
    // A transfer that names none is background load.
    std::vector<CellRef> cells;
    double weight = 1;  // How much of each byte counts.
};

// Transfers that must run at the same time.
using Group = std::vector<Transfer>;

// GPUs that can share a multicast object. The first leads.
struct Team {
    std::vector<GpuId> members;
    Route route = Route::None;
};

struct Plan {
    std::vector<Matrix> matrices;  // With titles and labels, and no values yet.
    // Groups come in batches, made on demand, so that no list of all pairs is ever held.
    // The groups of one batch may share a round, where the schedule allows it.
    std::size_t batchCount = 0;
    std::function<std::vector<Group>(std::size_t)> batch;
    std::vector<Team> teams;
    bool sweepable = true;       // Its transfers have the size of -b.
    bool writtenByUser = false;  // Its groups may mix any links and engines.
};

struct Waiver {
    std::string reason;
};

using PlanOrWaiver = std::variant<Plan, Waiver>;

template <class Visit>
void forEachGroup(const Plan& plan, Visit visit) {
    for (std::size_t index = 0; index < plan.batchCount; ++index) {
        for (const Group& group : plan.batch(index)) {
            visit(group);
        }
    }
}

template <class Visit>
void forEachTransfer(const Plan& plan, Visit visit) {
    forEachGroup(plan, [&](const Group& group) {
        for (const Transfer& transfer : group) {
            visit(transfer);
        }
    });
}

}  // namespace nvbandwidth
