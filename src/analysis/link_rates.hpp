#pragma once

#include <cstdint>

#include "fleet.hpp"
#include "nvbandwidth/model/settings.hpp"

namespace nvbandwidth::analysis {

// A smaller copy spends too much of its time starting to be held to the rate of its link.
inline constexpr std::uint64_t bytesToFillALink = 64 * mebibyte;

// In GB/s; 0 when unknown.
struct LinkRate {
    double healthy = 0;
    double present = 0;  // Without the links, lanes and speed that were lost.

    [[nodiscard]] bool degraded() const { return present < healthy; }
};

// The rate of one GPU's own port to a kind of link.
LinkRate portRate(const Fleet& fleet, GpuId id, LinkKind link);

// The most that a cell can hold.
LinkRate hopRate(const Fleet& fleet, const Hop& hop, Traffic traffic);

}  // namespace nvbandwidth::analysis
