#include "nvbandwidth/planning/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "nvbandwidth/model/statistics.hpp"
#include "nvbandwidth/planning/cells.hpp"

namespace nvbandwidth {
namespace {

// How long a sample should be: against the events' microsecond, the skew between ranks, a GPU's time slices,
// and the operating system's.
constexpr double soloSeconds = 0.004;
constexpr double togetherSeconds = 0.008;
constexpr double takingTurnsSeconds = 0.040;
constexpr double fastNetworkSeconds = 0.015;
constexpr double slowNetworkSeconds = 0.050;  // Its buffers and bursts hold a larger share of a short sample.
constexpr double networkSampleBytes = 64.0 * mebibyte;
constexpr double pingPongSeconds = 0.010;

constexpr std::uint64_t probeBytes = 64 * mebibyte;
constexpr std::uint64_t firstNetworkProbeBytes = 256 * kibibyte;
constexpr std::uint64_t chaseProbeBytes = 128 * kibibyte;
constexpr double networkProbeSeconds = 0.004;
constexpr std::int64_t mostNetworkProbeCopies = 256;
constexpr std::int64_t takingTurnsProbeCopies = 128;  // Enough to outweigh the switches between ranks.

constexpr double mostNetworkCopies = 4096;
constexpr double mostLoadCopies = 1e7;

constexpr std::size_t fewestSamples = 3;
constexpr std::size_t mostSamples = 9;
constexpr double steadyError = 0.004;  // Relative standard error of a cell.
constexpr double steadyNetworkError = 0.03;
constexpr double patienceSeconds = 0.060;  // Sampling for longer than this buys no further sample.
constexpr double networkPatienceSeconds = 0.200;

constexpr double loadMargin = 1.25;
constexpr double skewShare = 0.02;  // Of the measured span: what may be left without load at either end.
constexpr double lateStartShare = 0.10;
constexpr double skewSeconds = 20e-6;
constexpr double barrierSkewSeconds = 250e-6;  // Ranks leave a barrier over TCP this far apart.
constexpr int mostVoided = 6;

// From the median deviation, so that one stray sample does not call for many more.
double relativeError(const std::vector<double>& samples) {
    constexpr double deviationToError = 1.86;  // 1.4826 for sigma, times 1.2533 for the error of a median.
    const double centre = median(samples);
    std::vector<double> deviations;
    deviations.reserve(samples.size());
    for (const double sample : samples) {
        deviations.push_back(std::abs(sample - centre));
    }
    return deviationToError * median(deviations) / centre / std::sqrt(static_cast<double>(samples.size()));
}

bool ranksShareAnExecutor(const Topology& topology, const LegGroup& legs) {
    std::map<std::string_view, int> rankByUuid;
    return std::ranges::any_of(legs, [&](const Leg& leg) {
        const Gpu& gpu = topology.gpus[leg.transfer.executor];
        return leg.route != Route::MpiHost &&
               rankByUuid.try_emplace(gpu.uuid, gpu.rank).first->second != gpu.rank;
    });
}

Span cover(const Span& one, const Span& other) {
    return {std::min(one.start, other.start), std::max(one.end, other.end)};
}

constexpr Span noSpan{std::numeric_limits<double>::max(), std::numeric_limits<double>::lowest()};

std::uint64_t wholePages(double bytes) {
    constexpr std::uint64_t page = 4 * kibibyte;
    return (static_cast<std::uint64_t>(bytes) / page + 1) * page;
}

}  // namespace

Sampler::Sampler(const Topology& topology, const Settings& settings, const LegGroup& legs)
    : settings_(settings),
      legs_(legs),
      network_(usesNetwork(legs.front().transfer.operation)),
      takeTurns_(legs.size() > 1 && ranksShareAnExecutor(topology, legs)) {
    std::map<CellRef, std::size_t> places;
    for (std::size_t index = 0; index < legs.size(); ++index) {
        const Transfer& transfer = legs[index].transfer;
        const std::uint64_t probe = isChase(transfer.operation) ? chaseProbeBytes : probeBytes;
        amounts_.push_back({std::min(transfer.bytes, network_ ? firstNetworkProbeBytes : probe)});
        if (takeTurns_ && !network_) {
            amounts_.back().copies = takingTurnsProbeCopies;
        }
        for (const CellRef& cell : transfer.cells) {
            const auto [place, added] = places.try_emplace(cell, series_.size());
            if (added) {
                series_.push_back({cell});
            }
            series_[place->second].legs.push_back(index);
        }
    }
}

void Sampler::record(std::span<const Span> spans, bool checkOverlap) {
    if (!sized_) {
        recordProbe(spans);
        return;
    }
    const bool timed = std::ranges::all_of(spans, [](const Span& span) { return span.seconds() > 0; });
    if (!timed || !loadsCovered(spans) || (checkOverlap && !startedTogether(spans))) {
        ++voidedInARow_;
        return;
    }
    voidedInARow_ = 0;
    secondsSampled_ += measuredSpan(spans).seconds();
    for (Series& series : series_) {
        series.samples.push_back(valueOf(series, spans));
    }
}

void Sampler::recordProbe(std::span<const Span> spans) {
    constexpr double shortest = 1e-9;
    const double probeSeconds = std::max(measuredSpan(spans).seconds(), shortest);
    const bool obeyCount = settings_.loopCount && !measuresLatency(legs_.front().transfer.operation);
    // A network's first message sets up the connection. After that, grow the probe until it can be trusted.
    if (network_ && !obeyCount &&
        (++probes_ == 1 ||
         (probeSeconds < networkProbeSeconds && amounts_.front().copies < mostNetworkProbeCopies))) {
        for (std::size_t leg = 0; leg < legs_.size() && probes_ > 1; ++leg) {
            const std::uint64_t bytes = legs_[leg].transfer.bytes;
            amounts_[leg].copies *= amounts_[leg].bytes == bytes ? 4 : 1;
            amounts_[leg].bytes = std::min(bytes, amounts_[leg].bytes * 4);
        }
        return;
    }
    sized_ = true;
    const auto secondsPerByte = [&](std::size_t leg) {
        return (takeTurns_ ? probeSeconds : std::max(spans[leg].seconds(), shortest)) / amounts_[leg].total();
    };
    double copySeconds = 0;  // For one whole copy of the slowest measured leg.
    for (std::size_t leg = 0; leg < legs_.size(); ++leg) {
        if (!legs_[leg].isLoad()) {
            copySeconds =
                std::max(copySeconds, secondsPerByte(leg) * static_cast<double>(legs_[leg].transfer.bytes));
        }
    }
    const double wanted = targetSeconds(secondsPerByte(0)) / copySeconds;

    const double copies =
        obeyCount ? *settings_.loopCount : std::clamp(std::round(wanted), 1.0, mostCopies());
    const bool mayShorten = network_ && !settings_.loopCount && !settings_.bufferSizeGiven && wanted < 1;
    for (std::size_t leg = 0; leg < legs_.size(); ++leg) {
        const std::uint64_t bytes = legs_[leg].transfer.bytes;
        if (legs_[leg].isLoad()) {
            sizeLoad(leg, loadMargin * copies * copySeconds / secondsPerByte(leg));
        } else {
            amounts_[leg] = {
                mayShorten ? std::min(bytes, wholePages(wanted * static_cast<double>(bytes))) : bytes,
                static_cast<std::int64_t>(copies)};
        }
    }
}

void Sampler::sizeLoad(std::size_t leg, double bytes) {
    const std::uint64_t size = legs_[leg].transfer.bytes;
    const double whole = std::clamp(std::floor(bytes / static_cast<double>(size)), 1.0, mostLoadCopies);
    const double rest = bytes - whole * static_cast<double>(size);
    amounts_[leg] = {size, static_cast<std::int64_t>(whole), rest > 0 ? std::min(size, wholePages(rest)) : 0};
}

// Lengthens any load that ended too soon.
bool Sampler::loadsCovered(std::span<const Span> spans) {
    const Span measured = measuredSpan(spans);
    const double slack = std::max(skewShare * measured.seconds(), skewSeconds);
    bool covered = true;
    for (std::size_t leg = 0; leg < legs_.size(); ++leg) {
        if (!legs_[leg].isLoad()) {
            continue;
        }
        if (spans[leg].end < measured.end - slack) {
            // The measured leg will slow down when it no longer has the link to itself at the end.
            sizeLoad(leg, amounts_[leg].total() * loadMargin * loadMargin *
                              std::max(1.0, measured.seconds() / spans[leg].seconds()));
            covered = false;
        }
        covered = covered && spans[leg].start <= measured.start + slack;
    }
    return covered;
}

bool Sampler::startedTogether(std::span<const Span> spans) const {
    if (network_ || takeTurns_) {
        return true;
    }
    const Span measured = measuredSpan(spans);
    const double latest = measured.start + std::max(lateStartShare * measured.seconds(), barrierSkewSeconds);
    return std::ranges::all_of(spans, [&](const Span& span) { return span.start <= latest; });
}

Span Sampler::measuredSpan(std::span<const Span> spans) const {
    Span all = noSpan;
    for (std::size_t leg = 0; leg < legs_.size(); ++leg) {
        all = legs_[leg].isLoad() ? all : cover(all, spans[leg]);
    }
    // Ranks that take turns on a GPU also set their marks in turn, so only start to mark is sure to hold it
    // all.
    return takeTurns_ ? Span{all.start, 0} : all;
}

double Sampler::valueOf(const Series& series, std::span<const Span> spans) const {
    constexpr double billion = 1e9;
    if (measuresLatency(legs_[series.legs.front()].transfer.operation)) {
        return spans[series.legs.front()].hopSeconds * billion;
    }
    double bytes = 0;
    Span common = noSpan;
    for (const std::size_t leg : series.legs) {
        bytes += amounts_[leg].total() * legs_[leg].transfer.weight;
        common = cover(common, spans[leg]);
    }
    return bytes / (takeTurns_ ? measuredSpan(spans) : common).seconds() / billion;
}

double Sampler::targetSeconds(double secondsPerByte) const {
    if (legs_.front().transfer.operation == Operation::MpiPingPong) {
        return pingPongSeconds;
    }
    if (takeTurns_) {
        return takingTurnsSeconds;
    }
    if (network_) {
        return std::clamp(networkSampleBytes * secondsPerByte, fastNetworkSeconds, slowNetworkSeconds);
    }
    return legs_.size() > 1 ? togetherSeconds : soloSeconds;
}

// All of them should wait behind the gate, loads included, or the time would be that of launching them.
double Sampler::mostCopies() const {
    if (network_) {
        return mostNetworkCopies;
    }
    std::map<GpuId, std::int64_t> lanes;
    std::int64_t most = 1;
    for (const Leg& leg : legs_) {
        most = std::max(most, ++lanes[leg.transfer.executor]);
    }
    const std::int64_t roomForLoads = std::ranges::any_of(legs_, &Leg::isLoad) ? 2 : 1;
    return static_cast<double>(std::max<std::int64_t>(1, mostQueuedBehindGate / most / roomForLoads));
}

bool Sampler::failed() const {
    return voidedInARow_ >= mostVoided;
}

bool Sampler::finished() const {
    const std::size_t taken = series_.front().samples.size();
    if (settings_.samples) {
        return taken >= static_cast<std::size_t>(*settings_.samples);
    }
    if (taken < fewestSamples) {
        return false;
    }
    const auto steady = [&](const Series& series) {
        return relativeError(series.samples) <= (network_ ? steadyNetworkError : steadyError);
    };
    return taken >= mostSamples || secondsSampled_ > (network_ ? networkPatienceSeconds : patienceSeconds) ||
           std::ranges::all_of(series_, steady);
}

void Sampler::fill(std::vector<Matrix>& matrices) const {
    for (const Series& series : series_) {
        Cell& cell = cellAt(matrices, series.cell);
        if (cell.state == CellState::Failed) {
            continue;  // A later measurement does not undo a failure, and a total may have lost a transfer.
        }
        cell.state = CellState::Measured;
        cell.value = settings_.useMean ? mean(series.samples) : median(series.samples);
        cell.samples = series.samples;
        cell.reason.clear();
    }
}

}  // namespace nvbandwidth
