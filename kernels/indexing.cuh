#pragma once

#include <intrinsics.cuh>

namespace nvbandwidth::kernels {

__device__ inline std::uint64_t threadInGrid() {
    return std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

// The bytes that a block covers with one access by each thread.
__device__ inline std::uint64_t blockStride() {
    return blockDim.x * vectorBytes;
}

// Where this thread starts, when each thread of a block takes that many vectors, a blockStride apart.
__device__ inline std::uint64_t firstOffset(unsigned vectorsPerThread) {
    return blockIdx.x * blockStride() * vectorsPerThread + threadIdx.x * vectorBytes;
}

__device__ inline std::uint64_t wholeVectorBytes(std::uint64_t bytes) {
    return bytes / vectorBytes * vectorBytes;
}

}  // namespace nvbandwidth::kernels
