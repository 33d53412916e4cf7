#include "link_rates.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "nvbandwidth/analysis/judge.hpp"

namespace nvbandwidth::analysis {
namespace {

// After line coding, and before packet headers.
double pcieGbps(int generation, int width) {
    constexpr double coding = 128.0 / 130;
    constexpr std::array perLane{0.0, 0.25, 0.5, coding, 2 * coding, 4 * coding, 8 * 242.0 / 256};
    return generation > 0 && std::cmp_less(generation, perLane.size()) ? perLane[generation] * width : 0;
}

LinkRate pcieRate(const std::optional<PcieLink>& link) {
    if (!link) {
        return {};
    }
    const double healthy =
        pcieGbps(std::max(link->generation, link->maxGeneration), std::max(link->width, link->maxWidth));
    const double present = pcieGbps(link->generation, link->width);
    return {healthy, present > 0 ? present : healthy};
}

LinkRate nvLinkPortRate(const Fleet& fleet, GpuId id) {
    const auto& links = fleet.gpu(id).links.nvlinks;
    if (!links) {
        return {};
    }
    const auto dead = static_cast<double>(fleet.device(id).deadLinks.size());
    return {(links->live + dead) * links->gbpsPerLink, links->live * links->gbpsPerLink};
}

// The most links that an intact GPU beside `id` has to one peer; 0 if there is no such GPU.
std::ptrdiff_t widestIntactPair(const Fleet& fleet, GpuId id) {
    std::ptrdiff_t widest = 0;
    for (const GpuId other : fleet.usable()) {
        const Device& device = fleet.device(other);
        const auto& links = fleet.gpu(other).links.nvlinks;
        if (links && device.deadLinks.empty() && device.host == fleet.device(id).host) {
            for (const std::string& peer : links->peerBusIds) {
                widest = std::max(widest, std::ranges::count(links->peerBusIds, peer));
            }
        }
    }
    return widest;
}

LinkRate directNvLinkRate(const Fleet& fleet, GpuId a, GpuId b) {
    const auto& first = fleet.gpu(a).links.nvlinks;
    const auto& second = fleet.gpu(b).links.nvlinks;
    if (!first || !second) {
        return {};
    }
    const auto [live, listed] = std::minmax({std::ranges::count(first->peerBusIds, fleet.gpu(b).busId),
                                             std::ranges::count(second->peerBusIds, fleet.gpu(a).busId)});
    // NVML does not say where a dead link led. One that is down at both GPUs is taken to join them.
    const auto lost = std::min(std::ssize(fleet.device(a).deadLinks), std::ssize(fleet.device(b).deadLinks));
    std::ptrdiff_t built = live + lost;
    if (const auto widest = lost > 0 ? widestIntactPair(fleet, a) : 0; widest > 0) {
        built = std::min(built, widest);
    }
    return {static_cast<double>(std::max(built, listed)) * first->gbpsPerLink,
            static_cast<double>(live) * first->gbpsPerLink};
}

LinkRate oneWayRate(const Fleet& fleet, const Hop& hop) {
    if (!hop.betweenTwoGpus()) {
        return hop.onlyGpu() == noGpu ? LinkRate{} : portRate(fleet, hop.onlyGpu(), hop.link);
    }
    if (hop.link == LinkKind::NvLink) {
        return directNvLinkRate(fleet, hop.sender, hop.receiver);
    }
    const LinkRate out = portRate(fleet, hop.sender, hop.link);
    const LinkRate in = portRate(fleet, hop.receiver, hop.link);
    return {std::min(out.healthy, in.healthy), std::min(out.present, in.present)};
}

}  // namespace

LinkRate portRate(const Fleet& fleet, GpuId id, LinkKind link) {
    switch (link) {
        case LinkKind::LocalMemory:
            return {fleet.gpu(id).memoryPinGbps, fleet.gpu(id).memoryPinGbps};
        case LinkKind::HostPcie:
        case LinkKind::PeerPcie:
            return pcieRate(fleet.device(id).health.pcie);
        case LinkKind::HostC2c:
            return {fleet.gpu(id).links.c2cGbps, fleet.gpu(id).links.c2cGbps};
        case LinkKind::NvLink:
        case LinkKind::NvSwitch:
            return nvLinkPortRate(fleet, id);
        default:
            return {};
    }
}

LinkRate hopRate(const Fleet& fleet, const Hop& hop, Traffic traffic) {
    double factor = traffic == Traffic::TwoWay ? 2 : 1;
    if (hop.link == LinkKind::LocalMemory) {
        // A copy reads and writes over the same pins, which also serve both directions.
        factor = traffic == Traffic::LocalAccess ? 1 : 0.5;
    }
    const LinkRate rate = oneWayRate(fleet, hop);
    return {rate.healthy * factor, rate.present * factor};
}

}  // namespace nvbandwidth::analysis

namespace nvbandwidth {

void assignNominalRates(const Topology& topology, Matrix& matrix) {
    const analysis::Fleet fleet(topology);
    for (std::size_t index = 0; index < matrix.cells.size(); ++index) {
        Cell& cell = matrix.cells[index];
        if (cell.measured() && matrix.unit == Unit::GigabytesPerSecond) {
            cell.nominal = hopRate(fleet, fleet.hopOf(matrix, index), matrix.traffic).healthy;
        }
    }
}

}  // namespace nvbandwidth
