// Kernels that write and check test data. Timed, they are also the write-only and read-only testcases.
#pragma once

#include <intrinsics.cuh>

#include "content.hpp"
#include "indexing.cuh"

namespace nvbandwidth::kernels {

extern "C" __global__ void fillContent(ContentParams fill) {
    const std::uint64_t end = wholeVectorBytes(fill.bytes);
    for (unsigned index = 0; index < wideVectors; ++index) {
        if (const std::uint64_t offset = firstOffset(wideVectors) + index * blockStride(); offset < end) {
            const Words words = contentAt(fill.content, offset);
            storeVector(fill.address + offset,
                        uint4{words.word[0], words.word[1], words.word[2], words.word[3]});
        }
    }
    if (threadInGrid() == 0) {
        for (std::uint64_t offset = end; offset < fill.bytes; ++offset) {
            *pointerTo<unsigned char>(fill.address + offset) = contentByteAt(fill.content, offset);
        }
    }
}

__device__ inline void recordMismatch(const ContentParams& check, std::uint64_t offset, unsigned bytes) {
    auto* mismatches = pointerTo<Mismatches>(check.mismatches);
    atomicMin(&mismatches->firstOffset, static_cast<unsigned long long>(offset));
    atomicAdd(&mismatches->bytes, static_cast<unsigned long long>(bytes));
}

// Works on the value that was loaded: a second load could hide a fault that comes and goes.
__device__ inline void compareVector(const ContentParams& check, std::uint64_t offset, uint4 found) {
    const Words expected = contentAt(check.content, offset);
    const Words wrong{{found.x ^ expected.word[0], found.y ^ expected.word[1], found.z ^ expected.word[2],
                       found.w ^ expected.word[3]}};
    if ((wrong.word[0] | wrong.word[1] | wrong.word[2] | wrong.word[3]) == 0) {
        return;
    }
    unsigned first = 0;
    unsigned count = 0;
    for (unsigned byte = 0; byte < vectorBytes; ++byte) {
        if ((wrong.word[byte / 4] >> (byte % 4 * 8) & 0xFFU) != 0) {
            first = count == 0 ? byte : first;
            ++count;
        }
    }
    recordMismatch(check, offset + first, count);
}

extern "C" __global__ void checkContent(ContentParams check) {
    const std::uint64_t end = wholeVectorBytes(check.bytes);
    const std::uint64_t first = firstOffset(wideVectors);
    uint4 found[wideVectors] = {};
    for (unsigned index = 0; index < wideVectors; ++index) {
        if (const std::uint64_t offset = first + index * blockStride(); offset < end) {
            found[index] = loadVector(check.address + offset);
        }
    }
    for (unsigned index = 0; index < wideVectors; ++index) {
        if (const std::uint64_t offset = first + index * blockStride(); offset < end) {
            compareVector(check, offset, found[index]);
        }
    }
    if (threadInGrid() == 0) {
        for (std::uint64_t offset = end; offset < check.bytes; ++offset) {
            if (*pointerTo<unsigned char>(check.address + offset) != contentByteAt(check.content, offset)) {
                recordMismatch(check, offset, 1);
            }
        }
    }
}

}  // namespace nvbandwidth::kernels
