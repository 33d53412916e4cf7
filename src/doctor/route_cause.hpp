#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nvbandwidth/model/report.hpp"

namespace nvbandwidth::doctor {

// Why a pair has no route that works. Findings come in this order.
enum class Cause : std::uint8_t {
    Corrupt,
    NoImexChannel,
    ImexChannelsDiffer,
    ImexDomainBroken,
    FabricNotReady,
    OldDriver,
    HiddenGpu,
    IsolatedPods,
    ExclusiveMode,
    PeerAccessRefused,
    IpcRefused,
    ForcedFabricNeedsChannel,
    ForcedRouteUnavailable,
    Unexplained,
    FabricMappingRefused,
    OtherClique,
    Mig,
    Unsettled,
    NoPeerPath,
};

// A pair that was tried, and has no route or a corrupt one.
struct FailedPair {
    const Topology& topology;
    const RouteTable& routes;
    GpuId accessor;
    GpuId owner;
    std::optional<Route> forced;

    [[nodiscard]] const PairRoute& trial() const { return routes.at(accessor, owner); }
};

Cause causeOf(const FailedPair& pair);

// What the pairs with one cause have in common.
struct Incident {
    std::vector<GpuId> involved;
    std::vector<GpuId> suspects;  // Those that the pattern of failures points to; never empty.
    bool withinMachine = false;
    bool acrossMachines = false;
    std::optional<Route> forced;
};

struct Advice {
    std::string code;
    Severity severity = Severity::Note;  // Where no route was expected or forced.
    std::string cause;
    std::string fix;
};

Advice adviceFor(Cause cause, const Topology& topology, const Incident& incident);

// A few words for a cell.
std::string_view wordsFor(Cause cause);

// "cuMemCreate gave CUDA_ERROR_NOT_PERMITTED (800)".
std::string describe(const Fault& fault);

}  // namespace nvbandwidth::doctor
