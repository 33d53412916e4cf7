#include "comparison.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <optional>

#include "level.hpp"
#include "link_rates.hpp"
#include "nvbandwidth/analysis/judge.hpp"
#include "reservoir.hpp"

namespace nvbandwidth::analysis {
namespace {

constexpr std::size_t cellsSampledPerGroup = 8192;
constexpr double suspicionShareOfMargin = 0.8;

// Cells that are comparable with one another.
struct Group {
    Rule rule;
    std::size_t intact = 0;  // Cells whose links are not known to be degraded.
    std::vector<const Cell*> sample;
    Level level;
    GpuId loner = noGpu;  // A GPU that is far slower to all of its PCIe peers than any other pair is.
    double leastWithoutLoner = 0;
};

// Cells are comparable when all of this is equal.
struct Likeness {
    LinkKind link = LinkKind::Unknown;
    int senderModel = 0;
    int receiverModel = 0;
    std::array<int, 3> details{};

    auto operator<=>(const Likeness&) const = default;
};

// Without NVML, and in the files of NVIDIA's nvbandwidth, only their rate tells NVLink from PCIe.
LinkKind guessPeerLink(const Matrix& matrix) {
    const double beyondPcieGbps = matrix.traffic == Traffic::TwoWay ? 140 : 70;
    std::ptrdiff_t lead = 0;
    for (const Cell& cell : matrix.cells) {
        if (cell.measured() && cell.link == LinkKind::Unknown) {
            lead += cell.value > beyondPcieGbps ? 1 : -1;
        }
    }
    return lead >= 0 ? LinkKind::NvSwitch : LinkKind::PeerPcie;
}

// Whether a degraded link is what holds a cell down.
bool heldDownByLink(double value, const LinkRate& rate, std::uint64_t bufferBytes) {
    constexpr double nearTheLimit = 0.6;
    return rate.degraded() && value <= rate.present &&
           (bufferBytes >= bytesToFillALink || value >= nearTheLimit * rate.present);
}

class Comparer {
public:
    Comparer(const Fleet& fleet, const Matrix& matrix, Strictness strictness)
        : fleet_(fleet), matrix_(matrix), strictness_(strictness), perNumaNode_(isPerNumaNode(matrix)) {}

    Comparison run() {
        forEachCell([&](std::size_t index, const Hop& /*hop*/, const LinkRate& rate, Group& group) {
            if (!rate.degraded() && group.rule.reference != Rule::Reference::None) {
                keepSample(group.sample, cellsSampledPerGroup, ++group.intact, &matrix_.cells[index]);
            }
        });
        for (auto& [likeness, group] : groups_) {
            if (group.intact > 0) {
                group.level = levelOf(group.sample, group.intact, group.rule);
            }
            if (group.intact > 0 && likeness.link == LinkKind::PeerPcie) {
                findLoner(group);
            }
        }
        Comparison result{{}, std::vector<int>(fleet_.size()), std::vector<int>(fleet_.size())};
        forEachCell([&](std::size_t index, const Hop& hop, const LinkRate& rate, const Group& group) {
            if (hop.betweenTwoGpus()) {
                ++result.sent[hop.sender];
                ++result.received[hop.receiver];
            }
            if (const auto slow = judgeCell(index, hop, rate, group)) {
                result.slow.push_back(*slow);
            }
        });
        return result;
    }

private:
    template <class Visit>
    void forEachCell(Visit visit) {
        auto group = groups_.end();
        for (std::size_t index = 0; index < matrix_.cells.size(); ++index) {
            if (!matrix_.cells[index].measured() || !std::isfinite(matrix_.cells[index].value)) {
                continue;
            }
            Hop hop = fleet_.hopOf(matrix_, index);
            if (hop.timeSliced || (hop.onlyGpu() == noGpu && !fleet_.oneModel())) {
                continue;
            }
            const LinkRate rate = hopRate(fleet_, hop, matrix_.traffic);
            hop.link = hop.link == LinkKind::Unknown ? guessLink(hop) : hop.link;
            const Likeness likeness = likenessOf(index, hop, rate);
            if (group == groups_.end() || group->first != likeness) {
                group = groups_.try_emplace(likeness, Group{ruleFor(hop.link, matrix_.traffic)}).first;
            }
            visit(index, hop, rate, group->second);
        }
    }

    LinkKind guessLink(const Hop& hop) {
        if (hop.onlyGpu() != noGpu && !hop.betweenTwoGpus() && matrix_.traffic != Traffic::Aggregate) {
            return hop.sender == hop.receiver ? LinkKind::LocalMemory : LinkKind::HostPcie;
        }
        if (!guessedPeerLink_) {
            guessedPeerLink_ = guessPeerLink(matrix_);
        }
        return *guessedPeerLink_;
    }

    // 0 within a NUMA node, 1 within a host, 2 beyond.
    [[nodiscard]] int distanceOf(const Hop& hop) const {
        if (!hop.betweenTwoGpus()) {
            return 0;
        }
        if (fleet_.device(hop.sender).host != fleet_.device(hop.receiver).host) {
            return 2;
        }
        return fleet_.gpu(hop.sender).numaNode == fleet_.gpu(hop.receiver).numaNode ? 0 : 1;
    }

    [[nodiscard]] Likeness likenessOf(std::size_t index, const Hop& hop, const LinkRate& rate) const {
        const Cell& cell = matrix_.cells[index];
        const auto model = [&](GpuId id) { return id == noGpu ? -1 : fleet_.device(id).model; };
        const auto builtFor = static_cast<int>(std::clamp(rate.healthy, 0.0, 1e6));
        Likeness likeness{hop.link, model(hop.sender), model(hop.receiver)};
        if (perNumaNode_ && hop.onlyGpu() != noGpu) {
            const auto row = static_cast<int>(index / std::max<std::size_t>(1, matrix_.columns()));
            likeness.details = {builtFor, row, fleet_.gpu(hop.onlyGpu()).numaNode};
        } else if (hop.link == LinkKind::NvLink || hop.link == LinkKind::HostPcie) {
            likeness.details = {builtFor};
        } else if (hop.link == LinkKind::PeerPcie || hop.link == LinkKind::PeerHost) {
            likeness.details = {builtFor, distanceOf(hop)};
        } else if (hop.link == LinkKind::WithinHost || hop.link == LinkKind::Network) {
            // Within a clique, the libraries take NVLink from host to host.
            const bool inClique = hop.betweenTwoGpus() && fleet_.sameClique(hop.sender, hop.receiver);
            likeness.details = {static_cast<int>(cell.route), cell.transfers, inClique ? 1 : 0};
        } else if (matrix_.traffic == Traffic::Aggregate) {
            likeness.details = {cell.transfers};
        }
        return likeness;
    }

    void findLoner(Group& group) const {
        constexpr double farSlower = 0.6;
        constexpr int enoughOtherCells = 4;
        const Cell* slowest = std::ranges::min(group.sample, {}, &Cell::value);
        for (const GpuId id : {fleet_.physical(slowest->sender), fleet_.physical(slowest->receiver)}) {
            double ownBest = 0;
            double othersLeast = std::numeric_limits<double>::max();
            int others = 0;
            for (const Cell* cell : group.sample) {
                if (fleet_.physical(cell->sender) == id || fleet_.physical(cell->receiver) == id) {
                    ownBest = std::max(ownBest, cell->value);
                } else {
                    othersLeast = std::min(othersLeast, cell->value);
                    ++others;
                }
            }
            const bool severalPeers = std::ssize(group.sample) - others > 2;
            if (severalPeers && others >= enoughOtherCells && ownBest < farSlower * othersLeast) {
                group.loner = id;
                group.leastWithoutLoner = othersLeast;
            }
        }
    }

    // 0 if the reverse was not measured.
    [[nodiscard]] double reverseOf(std::size_t index) const {
        const std::size_t side = matrix_.columns();
        if (side * side != matrix_.cells.size()) {
            return 0;
        }
        const Cell& cell = matrix_.cells[index];
        const Cell& reverse = matrix_.at(index % side, index / side);
        const bool opposite = reverse.sender == cell.receiver && reverse.receiver == cell.sender;
        return reverse.measured() && opposite && reverse.route == cell.route ? reverse.value : 0;
    }

    [[nodiscard]] bool fallsShort(const Cell& cell, double reference, double margin) const {
        if (strictness_ == Strictness::Suspicion) {
            return cell.value < reference * (1 - margin * suspicionShareOfMargin);
        }
        // A cell that was measured once, and kept up in one of its samples, may only have been disturbed.
        const auto keptUp = [&](double sample) { return sample >= reference * (1 - margin / 4); };
        return cell.value < reference * (1 - margin) &&
               (cell.remeasured || cell.soak || std::ranges::none_of(cell.samples, keptUp));
    }

    [[nodiscard]] std::optional<SlowCell> judgeCell(std::size_t index, const Hop& hop, const LinkRate& rate,
                                                    const Group& group) const {
        const Cell& cell = matrix_.cells[index];
        const bool hasLevel = group.level.rate > 0;
        if (!hasLevel && heldDownByLink(cell.value, rate, matrix_.bufferBytes)) {
            return SlowCell{index, hop, rate.healthy, true};
        }
        double reference = group.level.rate;
        if (group.intact > 0 && group.rule.reference == Rule::Reference::Reverse) {
            const bool ofLoner =
                group.loner != noGpu && (hop.sender == group.loner || hop.receiver == group.loner);
            reference = ofLoner ? group.leastWithoutLoner : reverseOf(index);
        }
        if (reference > 0 && fallsShort(cell, reference, group.level.margin)) {
            return SlowCell{index, hop, reference};
        }
        return std::nullopt;
    }

    const Fleet& fleet_;
    const Matrix& matrix_;
    Strictness strictness_;
    bool perNumaNode_;
    std::optional<LinkKind> guessedPeerLink_;
    std::map<Likeness, Group> groups_;
};

}  // namespace

bool isPerNumaNode(const Matrix& matrix) {
    return matrix.key.starts_with("numa_");
}

bool isUserPattern(const Matrix& matrix) {
    return matrix.key == "pattern" || matrix.key == "pattern_total";
}

Comparison compareCells(const Fleet& fleet, const Matrix& matrix, Strictness strictness) {
    // Latency varies with the position of a GPU, and of its memory, far more than with a fault.
    if (matrix.unit != Unit::GigabytesPerSecond || isUserPattern(matrix)) {
        return {{}, std::vector<int>(fleet.size()), std::vector<int>(fleet.size())};
    }
    return Comparer(fleet, matrix, strictness).run();
}

}  // namespace nvbandwidth::analysis

namespace nvbandwidth {

std::vector<std::size_t> suspectCells(const Topology& topology, const Matrix& matrix) {
    const auto slow = compareCells(analysis::Fleet(topology), matrix, analysis::Strictness::Suspicion).slow;
    std::vector<std::size_t> indices(slow.size());
    std::ranges::transform(slow, indices.begin(), &analysis::SlowCell::index);
    return indices;
}

}  // namespace nvbandwidth
