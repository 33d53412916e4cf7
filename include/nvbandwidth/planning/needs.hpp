// What a plan needs allocated and mapped, and whether that fits.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "nvbandwidth/planning/leg.hpp"

namespace nvbandwidth {

using BufferSizes = std::map<BufferId, std::uint64_t>;

// A buffer as one GPU addresses it.
struct BufferAccess {
    BufferId buffer;
    GpuId accessor = noGpu;

    auto operator<=>(const BufferAccess&) const = default;
};

struct Needs {
    BufferSizes buffers;
    std::map<BufferAccess, Route> accesses;  // To other GPUs' buffers.
    std::vector<Team> teams;

    void add(const Leg& leg);
};

// Legs without a route need nothing.
Needs needsOf(const Topology& topology, const Settings& settings, const Plan& plan);

// Says which GPU or host has too little memory for these buffers, if one has.
std::optional<std::string> shortfall(const Topology& topology, const BufferSizes& buffers);

}  // namespace nvbandwidth
