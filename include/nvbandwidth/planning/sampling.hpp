// How long a sample is, how many are taken, and what they come to.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nvbandwidth/planning/schedule.hpp"

namespace nvbandwidth {

// For each GPU. A launch blocks when its queue is full, and behind a closed gate that would be until the
// timeout.
inline constexpr std::int64_t mostQueuedBehindGate = 256;

// How much one leg moves in one sample.
struct Amount {
    std::uint64_t bytes = 0;
    std::int64_t copies = 1;
    std::uint64_t extraBytes =
        0;  // One more, partial, copy: it lets a load outlast the measurement by little.

    [[nodiscard]] double total() const {
        return static_cast<double>(bytes) * static_cast<double>(copies) + static_cast<double>(extraBytes);
    }

    template <class Archive>
    void serialize(Archive& archive) {
        archive(bytes, copies, extraBytes);
    }
};

// When a leg ran, in seconds from an instant that all its GPUs share. Across ranks that is a mark which each
// sets once all have finished, so both are negative.
struct Span {
    double start = 0;
    double end = 0;
    double hopSeconds = 0;  // Of a latency: the time for one hop.

    [[nodiscard]] double seconds() const { return end - start; }

    template <class Archive>
    void serialize(Archive& archive) {
        archive(start, end, hopSeconds);
    }
};

// One group as it is being measured.
class Sampler {
public:
    Sampler(const Topology& topology, const Settings& settings, const LegGroup& legs);

    // What each leg should move next: first a short probe, which also warms up, then the samples.
    [[nodiscard]] const std::vector<Amount>& amounts() const { return amounts_; }
    // Takes in a run of amounts(). With `checkOverlap`, measured legs must also have started together.
    void record(std::span<const Span> spans, bool checkOverlap);

    [[nodiscard]] bool probing() const { return !sized_; }
    [[nodiscard]] bool finished() const;
    // The legs never ran at the same time, so there is no figure.
    [[nodiscard]] bool failed() const;

    // Writes the value and samples of each of the group's cells.
    void fill(std::vector<Matrix>& matrices) const;

private:
    struct Series {
        CellRef cell;
        std::vector<std::size_t> legs;
        std::vector<double> samples;
    };

    void recordProbe(std::span<const Span> spans);
    void sizeLoad(std::size_t leg, double bytes);
    bool loadsCovered(std::span<const Span> spans);
    [[nodiscard]] bool startedTogether(std::span<const Span> spans) const;
    [[nodiscard]] Span measuredSpan(std::span<const Span> spans) const;
    [[nodiscard]] double valueOf(const Series& series, std::span<const Span> spans) const;
    [[nodiscard]] double targetSeconds(double secondsPerByte) const;
    [[nodiscard]] double mostCopies() const;

    const Settings& settings_;
    const LegGroup& legs_;
    bool network_ = false;
    bool takeTurns_ = false;  // Several ranks execute on one GPU.
    std::vector<Amount> amounts_;
    std::vector<Series> series_;
    int probes_ = 0;
    bool sized_ = false;
    int voidedInARow_ = 0;
    double secondsSampled_ = 0;
};

}  // namespace nvbandwidth
