// Kernels that move data. None has a repeat loop for a compiler to fold: the grid's y dimension repeats.
#pragma once

#include <intrinsics.cuh>

#include "indexing.cuh"

namespace nvbandwidth::kernels {

__device__ inline void copyTail(const CopyParams& copy) {
    if (threadInGrid() == 0) {
        for (std::uint64_t offset = wholeVectorBytes(copy.bytes); offset < copy.bytes; ++offset) {
            *pointerTo<unsigned char>(copy.destination + offset) =
                *pointerTo<unsigned char>(copy.source + offset);
        }
    }
}

// Moves this thread's share of the tile at `first`, with all of its loads in flight before any store.
template <unsigned InFlight, uint4 (*Load)(std::uint64_t) = loadVector,
          void (*Store)(std::uint64_t, uint4) = storeVector>
__device__ inline void copyTile(const CopyParams& copy, std::uint64_t first) {
    const std::uint64_t end = wholeVectorBytes(copy.bytes);
    uint4 held[InFlight] = {};
    for (unsigned index = 0; index < InFlight; ++index) {
        if (const std::uint64_t offset = first + index * blockStride(); offset < end) {
            held[index] = Load(copy.source + offset);
        }
    }
    for (unsigned index = 0; index < InFlight; ++index) {
        if (const std::uint64_t offset = first + index * blockStride(); offset < end) {
            Store(copy.destination + offset, held[index]);
        }
    }
}

// One vector for each thread, and a grid that covers the buffer.
extern "C" __global__ void copyPlain(CopyParams copy) {
    copyTile<1>(copy, firstOffset(1));
    copyTail(copy);
}

extern "C" __global__ void copyWide(CopyParams copy) {
    copyTile<wideVectors>(copy, firstOffset(wideVectors));
    copyTail(copy);
}

// A grid of any size, striding through the buffer.
extern "C" __global__ void copyResident(CopyParams copy) {
    const std::uint64_t gridStride = blockStride() * residentVectors * gridDim.x;
    for (std::uint64_t first = firstOffset(residentVectors); first < copy.bytes; first += gridStride) {
        copyTile<residentVectors>(copy, first);
    }
    copyTail(copy);
}

// Every thread alternates between the directions. Two free-running kernels would let one starve the other.
extern "C" __global__ void copyTwoWay(TwoWayParams both) {
    const std::uint64_t gridStride = blockStride() * wideVectors * gridDim.x;
    for (std::uint64_t first = firstOffset(wideVectors); first < both.forward.bytes; first += gridStride) {
        copyTile<wideVectors>(both.forward, first);
        copyTile<wideVectors>(both.backward, first);
    }
    copyTail(both.forward);
    copyTail(both.backward);
}

// One thread and one chunk for each block.
extern "C" __global__ void copyBulk(CopyParams copy) {
    const std::uint64_t offset = std::uint64_t{blockIdx.x} * bulkChunkBytes;
    const std::uint64_t end = wholeVectorBytes(copy.bytes);
    if (offset < end) {
        const std::uint64_t bytes = end - offset < bulkChunkBytes ? end - offset : bulkChunkBytes;
        BulkEngine().copy(copy.destination + offset, copy.source + offset, static_cast<std::uint32_t>(bytes));
    }
    copyTail(copy);
}

// The multicast kernels take whole vectors only, since multimem has no byte-sized form.
extern "C" __global__ void multicastStore(CopyParams copy) {
    copyTile<wideVectors, loadVector, multimemStore>(copy, firstOffset(wideVectors));
}

extern "C" __global__ void multicastAdd(CopyParams copy) {
    copyTile<wideVectors, loadVector, multimemAdd>(copy, firstOffset(wideVectors));
}

extern "C" __global__ void multicastLoadSum(CopyParams copy) {
    copyTile<wideVectors, multimemLoadSum, storeVector>(copy, firstOffset(wideVectors));
}

}  // namespace nvbandwidth::kernels
