#pragma once

#include <compare>
#include <cstdint>

#include "nvbandwidth/model/plan.hpp"

namespace nvbandwidth {

// Names one allocation, alike on every rank.
struct BufferId {
    Memory memory = Memory::Device;
    GpuId gpu = noGpu;
    int slot = 0;
    int numaNode = -1;
    // Fabric and Fd need memory that was created for their kind of handle. Direct stands for ordinary memory.
    Route sharing = Route::Direct;

    auto operator<=>(const BufferId&) const = default;

    template <class Archive>
    void serialize(Archive& archive) {
        archive(memory, gpu, slot, numaNode, sharing);
    }
};

struct Region {
    BufferId buffer;
    std::uint64_t offset = 0;

    auto operator<=>(const Region&) const = default;

    template <class Archive>
    void serialize(Archive& archive) {
        archive(buffer, offset);
    }
};

}  // namespace nvbandwidth
