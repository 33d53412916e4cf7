// Binds the transfers of a plan to routes and buffers.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "nvbandwidth/model/buffer_id.hpp"
#include "nvbandwidth/model/plan.hpp"

namespace nvbandwidth {

// Data moving one way. An end is absent where the operation only reads or only writes.
struct Flow {
    std::optional<Region> from;
    std::optional<Region> to;

    template <class Archive>
    void serialize(Archive& archive) {
        archive(from, to);
    }
};

// A transfer with its way found.
struct Leg {
    Transfer transfer;
    Route route = Route::None;  // None when there is no way, and the leg cannot run.
    LinkKind link = LinkKind::Unknown;
    std::vector<Flow> flows;  // Two for a two-way operation.
    const Team* team = nullptr;

    [[nodiscard]] bool isLoad() const { return transfer.cells.empty(); }
};

// The memory of another GPU that a transfer's executor must reach.
struct FarEnd {
    GpuId accessor = noGpu;
    GpuId owner = noGpu;
    bool host = false;

    auto operator<=>(const FarEnd&) const = default;
};

std::optional<FarEnd> farEndOf(const Topology& topology, const Transfer& transfer);
const RouteTable& routesTo(const Topology& topology, const FarEnd& end);

// It was tried, and no route works.
bool lacksRoute(const Topology& topology, const FarEnd& end);

// The leg points into `plan`.
Leg bind(const Topology& topology, const Settings& settings, const Plan& plan, const Transfer& transfer);

// The pinned ring through which a rank stages what it sends, or receives, by MPI.
inline constexpr std::uint64_t stagingChunkBytes = 2 * mebibyte;
inline constexpr int stagingDepth = 8;
BufferId stagingBuffer(GpuId gpu, bool sending);

// A member's own share of a multicast region.
Region backingOf(const Region& multicast, GpuId member);

// Every GPU that a leg keeps busy.
std::vector<GpuId> gpusOf(const Leg& leg);

}  // namespace nvbandwidth
