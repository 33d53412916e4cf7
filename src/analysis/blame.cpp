#include "blame.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "link_rates.hpp"

namespace nvbandwidth::analysis {
namespace {

// The sending or the receiving of one GPU.
struct Side {
    GpuId gpu = noGpu;
    int judged = 0;
    bool degraded = false;
    std::vector<std::size_t> slow;  // Positions in Comparison::slow.
};

bool hasDegradedPort(const Fleet& fleet, GpuId id, LinkKind link) {
    return portRate(fleet, id, link).degraded();
}

// The most suspicious first.
std::vector<Side> sidesOf(const Fleet& fleet, const Comparison& comparison) {
    std::vector<Side> sides(2 * fleet.size());
    for (std::size_t position = 0; position < comparison.slow.size(); ++position) {
        const Hop& hop = comparison.slow[position].hop;
        if (!hop.betweenTwoGpus()) {
            continue;
        }
        for (const GpuId id : {hop.sender, hop.receiver}) {
            Side& side = sides[2 * id + (id == hop.sender ? 0 : 1)];
            side.gpu = id;
            side.judged = id == hop.sender ? comparison.sent[id] : comparison.received[id];
            side.degraded = side.degraded || hasDegradedPort(fleet, id, hop.link);
            side.slow.push_back(position);
        }
    }
    std::erase_if(sides, [](const Side& side) { return side.slow.empty(); });
    std::ranges::sort(sides, std::greater{}, [](const Side& side) {
        return std::tuple(side.slow.size(), side.degraded, -side.gpu, side.slow.front());
    });
    return sides;
}

// Two slow pairs that share a GPU may be chance, unless they are most of what it has. Three are not.
void blameSides(const Fleet& fleet, const Comparison& comparison, std::vector<GpuId>& blamed) {
    for (Side& side : sidesOf(fleet, comparison)) {
        const auto explained =
            std::erase_if(side.slow, [&](std::size_t cell) { return blamed[cell] != noGpu; });
        const std::size_t open = side.slow.size();
        if (open >= 3 || (open == 2 && side.judged - explained < 2 * open)) {
            for (const std::size_t cell : side.slow) {
                blamed[cell] = side.gpu;
            }
        }
    }
}

// A dead direct link is down at both of its ends, and is the pair's.
GpuId degradedEnd(const Fleet& fleet, const Hop& hop) {
    const bool sender = hasDegradedPort(fleet, hop.sender, hop.link);
    const bool receiver = hasDegradedPort(fleet, hop.receiver, hop.link);
    if (sender && receiver && hop.link == LinkKind::NvLink) {
        return noGpu;
    }
    if (sender) {
        return hop.sender;
    }
    return receiver ? hop.receiver : noGpu;
}

// In a sample of pairs a GPU may have only two cells: one to a peer, and one from another.
void blameSampledGpus(const Comparison& comparison, std::vector<GpuId>& blamed) {
    const auto open = [&](std::size_t cell) {
        return blamed[cell] == noGpu && comparison.slow[cell].hop.betweenTwoGpus();
    };
    std::map<GpuId, std::size_t> cellInto;
    for (std::size_t cell = 0; cell < blamed.size(); ++cell) {
        if (const GpuId id = comparison.slow[cell].hop.receiver; open(cell) && comparison.received[id] == 1) {
            cellInto[id] = cell;
        }
    }
    for (std::size_t cell = 0; cell < blamed.size(); ++cell) {
        const Hop& hop = comparison.slow[cell].hop;
        const auto into = cellInto.find(hop.sender);
        if (open(cell) && comparison.sent[hop.sender] == 1 && into != cellInto.end() && open(into->second) &&
            comparison.slow[into->second].hop.sender != hop.receiver) {
            blamed[cell] = blamed[into->second] = hop.sender;
        }
    }
}

}  // namespace

void blameGpus(const Fleet& fleet, const Comparison& comparison, std::vector<GpuId>& blamed) {
    blameSides(fleet, comparison, blamed);
    for (std::size_t cell = 0; cell < blamed.size(); ++cell) {
        if (const Hop& hop = comparison.slow[cell].hop; blamed[cell] == noGpu && hop.betweenTwoGpus()) {
            blamed[cell] = degradedEnd(fleet, hop);
        }
    }
    blameSampledGpus(comparison, blamed);
}

}  // namespace nvbandwidth::analysis
