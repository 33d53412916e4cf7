#include "culprits.hpp"

#include <algorithm>

#include "blame.hpp"
#include "link_rates.hpp"

namespace nvbandwidth::analysis {
namespace {

Path pathOf(LinkKind link) {
    switch (link) {
        case LinkKind::LocalMemory:
            return Path::Memory;
        case LinkKind::HostPcie:
        case LinkKind::HostC2c:
            return Path::Host;
        case LinkKind::WithinHost:
        case LinkKind::Network:
            return Path::Messages;
        default:
            return Path::Peer;
    }
}

// A fault in one transfer shows in every total that it is part of, so single transfers are heard first.
std::vector<const Matrix*> mostDirectFirst(const Report& report) {
    using enum Traffic;
    std::vector<const Matrix*> matrices;
    for (const Traffic traffic : {OneWay, LocalAccess, Contended, TwoWay, Aggregate}) {
        for (const TestcaseResult& testcase : report.testcases) {
            for (const Matrix& matrix : testcase.matrices) {
                if (matrix.traffic == traffic) {
                    matrices.push_back(&matrix);
                }
            }
        }
    }
    return matrices;
}

class Inquiry {
public:
    explicit Inquiry(const Fleet& fleet) : fleet_(fleet), seenInPairs_(fleet.size()) {}

    void hear(const Matrix& matrix, const Comparison& comparison) {
        std::vector<GpuId> blamed;
        Comparison open{{}, comparison.sent, comparison.received};
        for (const SlowCell& cell : comparison.slow) {
            if (!cell.hop.betweenTwoGpus()) {
                hearWithoutPeer({&matrix, cell});
            } else if (matrix.traffic != Traffic::OneWay && culprits_.pairs.contains(pairOf(cell.hop))) {
                record(culprits_.pairs[pairOf(cell.hop)], {&matrix, cell});
            } else {
                open.slow.push_back(cell);
                blamed.push_back(knownCulprit(cell.hop));
            }
        }
        blameGpus(fleet_, open, blamed);
        for (std::size_t position = 0; position < blamed.size(); ++position) {
            const SlowCell& cell = open.slow[position];
            const GpuId id = blamed[position];
            record(id != noGpu ? culprits_.gpus[id] : culprits_.pairs[pairOf(cell.hop)], {&matrix, cell});
            pairsShowAFault_ = true;
        }
        for (std::size_t id = 0; id < seenInPairs_.size(); ++id) {
            seenInPairs_[id] = seenInPairs_[id] || comparison.sent[id] + comparison.received[id] > 0;
        }
    }

    Culprits conclude() && {
        // A later matrix may have convicted a GPU of a pair that an earlier one named.
        std::erase_if(culprits_.pairs, [&](const auto& pair) {
            const GpuId id = knownCulprit(pair.second.begin()->second.front().cell.hop);
            if (id == noGpu) {
                return false;
            }
            for (const auto& [path, sightings] : pair.second) {
                auto& own = culprits_.gpus[id][path];
                own.insert(own.end(), sightings.begin(), sightings.end());
            }
            return true;
        });
        return std::move(culprits_);
    }

private:
    static std::pair<GpuId, GpuId> pairOf(const Hop& hop) { return std::minmax(hop.sender, hop.receiver); }

    static void record(Symptoms& symptoms, const Sighting& sighting) {
        symptoms[pathOf(sighting.cell.hop.link)].push_back(sighting);
    }

    // Slow memory explains no slow link, and a slow host link explains all but NVLink.
    [[nodiscard]] bool explains(GpuId id, LinkKind link) const {
        const auto culprit = culprits_.gpus.find(id);
        if (culprit == culprits_.gpus.end()) {
            return false;
        }
        const Symptoms& symptoms = culprit->second;
        const bool overNvLink = link == LinkKind::NvSwitch || link == LinkKind::NvLink;
        return symptoms.contains(Path::Peer) ||
               (!overNvLink && (symptoms.contains(Path::Host) || symptoms.contains(Path::Messages)));
    }

    [[nodiscard]] GpuId knownCulprit(const Hop& hop) const {
        if (explains(hop.sender, hop.link)) {
            return hop.sender;
        }
        return explains(hop.receiver, hop.link) ? hop.receiver : noGpu;
    }

    void hearWithoutPeer(const Sighting& sighting) {
        const Hop& hop = sighting.cell.hop;
        const GpuId id = hop.onlyGpu();
        if (id == noGpu) {
            const bool explained = std::ranges::any_of(
                culprits_.gpus, [&](const auto& culprit) { return explains(culprit.first, hop.link); });
            if (!explained && !pairsShowAFault_) {
                culprits_.unplaced.push_back(sighting);
            }
            return;
        }
        // A total waits for its slowest transfer, which may be another GPU's fault.
        const bool othersFault = sighting.matrix->traffic == Traffic::Aggregate && pairsShowAFault_ &&
                                 seenInPairs_[id] && !explains(id, hop.link);
        if (!othersFault) {
            record(culprits_.gpus[id], sighting);
        }
    }

    const Fleet& fleet_;
    Culprits culprits_;
    std::vector<bool> seenInPairs_;
    bool pairsShowAFault_ = false;
};

}  // namespace

Culprits findCulprits(const Fleet& fleet, const Report& report) {
    Inquiry inquiry(fleet);
    for (const Matrix* matrix : mostDirectFirst(report)) {
        Comparison comparison = compareCells(fleet, *matrix, Strictness::Verdict);
        if (!report.settings.affinity) {
            // Host buffers are then near some GPUs and far from others.
            std::erase_if(comparison.slow, [&](const SlowCell& cell) {
                return pathOf(cell.hop.link) == Path::Host &&
                       !hopRate(fleet, cell.hop, matrix->traffic).degraded();
            });
        }
        inquiry.hear(*matrix, comparison);
    }
    return std::move(inquiry).conclude();
}

}  // namespace nvbandwidth::analysis
