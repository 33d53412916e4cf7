// Pointer chases. A link holds the number of the next node, so a chain is valid wherever it is mapped.
#pragma once

#include <intrinsics.cuh>

#include "indexing.cuh"

namespace nvbandwidth::kernels {

extern "C" __global__ void fillChain(ChainParams fill) {
    if (const std::uint64_t node = threadInGrid(); node < fill.nodes) {
        *pointerTo<std::uint32_t>(fill.chain + node * chainStrideBytes) =
            static_cast<std::uint32_t>((node + 1) % fill.nodes);
    }
}

// One block of one thread for each SM. They take turns, so that only one load is ever in flight,
// and each carries on where the last one stopped, so that no node is still in a cache.
template <class LoadLink>
__device__ inline void chaseInTurn(const ChainParams& chase, LoadLink load) {
    volatile auto* state = pointerTo<ChaseState>(chase.state);
    while (state->turn % gridDim.x != blockIdx.x) {
        __nanosleep(2000);
    }
    __threadfence();
    // The first hop is not timed: it waits for this SM's address translation.
    std::uint32_t node = load(chase.chain + state->node * chainStrideBytes) % chase.nodes;
    state->node = node;
    const std::uint64_t start = clockNanoseconds();
    for (std::uint32_t hop = 0; hop < chase.hops && node < chase.nodes; ++hop) {
        node = load(chase.chain + node * chainStrideBytes);
    }
    state->node = node % chase.nodes;
    state->nanoseconds = state->nanoseconds + (clockNanoseconds() - start);
    __threadfence();
    state->turn = state->turn + 1;
}

extern "C" __global__ void chasePlain(ChainParams chase) {
    chaseInTurn(chase, [](std::uint64_t address) { return loadLink(address); });
}

extern "C" __global__ void chaseBulk(ChainParams chase) {
    BulkEngine engine;
    chaseInTurn(chase, [&](std::uint64_t address) { return engine.loadLink(address); });
}

}  // namespace nvbandwidth::kernels
