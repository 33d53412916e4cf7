// What rank 0 asks of a rank. Each task names the GPU that it is for, and gives a Result or a Fault.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernel_params.hpp"
#include "nvbandwidth/cuda/nccl.hpp"
#include "nvbandwidth/memory/sharing.hpp"
#include "nvbandwidth/planning/sampling.hpp"

// Lists the members that travel between ranks.
#define NVBANDWIDTH_SENDS(...)         \
    template <class Archive>           \
    void serialize(Archive& archive) { \
        archive(__VA_ARGS__);          \
    }

namespace nvbandwidth {

namespace kernels {

template <class Archive>
void serialize(Archive& archive, Content& content) {
    archive(content.seed, content.invert, content.counts, content.scale, content.offset);
}

template <class Archive>
void serialize(Archive& archive, Mismatches& mismatches) {
    archive(mismatches.firstOffset, mismatches.bytes);
}

}  // namespace kernels

using Nothing = std::monostate;

struct Discovery {
    Process process;
    std::vector<Gpu> gpus;  // The rank's own first.
    NVBANDWIDTH_SENDS(process, gpus)
};

struct Discover {
    using Result = Discovery;
    GpuId gpu = noGpu;
    bool needsGpu = true;
    bool allGpus = false;
    bool thorough = false;
    NVBANDWIDTH_SENDS(gpu, needsGpu, allGpus, thorough)
};

struct Allocate {
    using Result = Nothing;
    GpuId gpu = noGpu;
    BufferId buffer;
    std::uint64_t bytes = 0;
    int members = 0;  // Of a multicast object.
    NVBANDWIDTH_SENDS(gpu, buffer, bytes, members)
};

struct Export {
    using Result = ShareToken;
    GpuId gpu = noGpu;
    BufferId buffer;
    Route route = Route::None;
    NVBANDWIDTH_SENDS(gpu, buffer, route)
};

// For a multicast object, this joins its team.
struct Import {
    using Result = Nothing;
    GpuId gpu = noGpu;
    BufferId buffer;
    ShareToken token;
    NVBANDWIDTH_SENDS(gpu, buffer, token)
};

struct BindMulticast {
    using Result = Nothing;
    GpuId gpu = noGpu;
    BufferId buffer;
    NVBANDWIDTH_SENDS(gpu, buffer)
};

// Bytes of a buffer and what they hold, or should. The chain slot holds a pointer chain instead.
struct Contents {
    Region region;
    std::uint64_t bytes = 0;
    kernels::Content content;
    NVBANDWIDTH_SENDS(region, bytes, content)
};

struct Fill {
    using Result = Nothing;
    GpuId gpu = noGpu;
    Contents contents;
    NVBANDWIDTH_SENDS(gpu, contents)
};

struct Check {
    using Result = kernels::Mismatches;
    GpuId gpu = noGpu;
    Contents contents;
    bool copyFirst = false;  // For a route's trial: fetch the few bytes from the peer, and check that copy.
    NVBANDWIDTH_SENDS(gpu, contents, copyFirst)
};

struct Timing {
    Span span;
    bool gateTimedOut = false;
    NVBANDWIDTH_SENDS(span, gateTimedOut)
};

// One rank's part in one leg of a sample. All the Work of a step starts together.
struct Work {
    using Result = Timing;
    GpuId gpu = noGpu;
    Operation operation = Operation::CopyEngine;
    std::vector<Flow> flows;
    Amount amount;
    Route route = Route::None;
    Kernel copyKernel = Kernel::CopyPlain;
    int kernelsAtOnce = 1;  // How many resident kernels share the GPU.
    bool overNvLink = false;
    bool gated = true;
    kernels::Content content;  // What ReadOnly expects and WriteOnly writes.
    int peerRank = 0;          // With MPI and NCCL.
    bool receiving = false;
    NVBANDWIDTH_SENDS(gpu, operation, flows, amount, route, copyKernel, kernelsAtOnce, overNvLink, gated,
                      content, peerRank, receiving)
};

struct ReadHealth {
    using Result = GpuHealth;
    GpuId gpu = noGpu;
    bool thorough = false;  // Also the error counters and the process list, which are slow to read.
    NVBANDWIDTH_SENDS(gpu, thorough)
};

struct StartNccl {
    using Result = Nccl::Id;
    enum class Stage : std::uint8_t { Load, MakeId, Join };
    GpuId gpu = noGpu;
    Stage stage = Stage::Load;
    Nccl::Id id;
    bool sharesGpu = false;
    bool oneHost = false;
    NVBANDWIDTH_SENDS(gpu, stage, id, sharesGpu, oneHost)
};

struct Release {
    using Result = Nothing;
    enum class Stage : std::uint8_t { Views, Buffers, Everything };
    GpuId gpu = noGpu;
    Stage stage = Stage::Views;
    NVBANDWIDTH_SENDS(gpu, stage)
};

template <class Result>
struct Outcome {
    Result result{};
    std::optional<Fault> fault;
    bool gpuLost = false;  // The fault left the GPU's context unusable.
    NVBANDWIDTH_SENDS(result, fault, gpuLost)
};

template <class Task>
using Outcomes = std::vector<Outcome<typename Task::Result>>;

// One rank's share of one step.
using TaskList =
    std::variant<std::vector<Discover>, std::vector<Allocate>, std::vector<Export>, std::vector<Import>,
                 std::vector<BindMulticast>, std::vector<Fill>, std::vector<Check>, std::vector<Work>,
                 std::vector<ReadHealth>, std::vector<StartNccl>, std::vector<Release>>;

}  // namespace nvbandwidth
