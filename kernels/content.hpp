// The test data, as a function of position. Host code shares it to fill and check buffers without a GPU.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernel_params.hpp"

#ifdef __CUDACC__
#define NVBANDWIDTH_ON_DEVICE __device__
#else
#define NVBANDWIDTH_ON_DEVICE
#endif

namespace nvbandwidth::kernels {

struct Words {
    std::uint32_t word[4];
};

// The 16 bytes at `offset`. They look random, because a link's speed can depend on the data it carries,
// and are cheap enough that writing or checking them runs at the speed of memory.
NVBANDWIDTH_ON_DEVICE inline Words contentAt(const Content& content, std::uint64_t offset) {
    const std::uint64_t vector = offset / vectorBytes;
    std::uint32_t hash = static_cast<std::uint32_t>(vector) * 0x9E3779B1U +
                         static_cast<std::uint32_t>(vector >> 32) + content.seed;
    hash = (hash ^ (hash >> 15)) * 0x85EBCA77U;
    hash ^= hash >> 13;
    Words words{{hash * 0xC2B2AE3DU + content.seed, hash * 0x27D4EB2FU + content.seed,
                 hash * 0x165667B1U + content.seed, hash * 0xD3A2646DU + content.seed}};
    if (content.counts != 0) {
        for (std::uint32_t& word : words.word) {
            const float count = content.scale * static_cast<float>(word >> 29) + content.offset;
            memcpy(&word, &count, sizeof word);
        }
    }
    for (std::uint32_t& word : words.word) {
        word ^= content.invert;
    }
    return words;
}

NVBANDWIDTH_ON_DEVICE inline unsigned char contentByteAt(const Content& content, std::uint64_t offset) {
    const Words words = contentAt(content, offset);
    unsigned char byte = 0;
    // A loop, since indexing by a variable would move the words out of registers.
    for (unsigned index = 0; index < 4; ++index) {
        if (index == offset % vectorBytes / 4) {
            byte = static_cast<unsigned char>(words.word[index] >> (offset % 4 * 8));
        }
    }
    return byte;
}

}  // namespace nvbandwidth::kernels
