#pragma once

#include <array>

#include "sample.hpp"

namespace nvbandwidth {

// One Work on one stream. The GPU's context must be current for every call.
class Lane {
public:
    static constexpr std::size_t eventCount = 4;

    // `batchLimit` is how many copies to queue at a time. Uses eventCount events from `firstEvent` on.
    Lane(const Bench& bench, Device& device, const Work& work, CUstream stream, std::size_t firstEvent,
         std::int64_t batchLimit);

    [[nodiscard]] CUstream stream() const { return stream_; }

    // Queues the start and the first batch.
    void begin();
    // Keeps two batches queued. True when one has finished.
    bool advance();
    [[nodiscard]] bool finished() const { return finished_; }

    // Once finished, and once the event has been reached. They throw when the kernel found wrong data.
    Span spanBefore(CUevent mark) { return spanEndingAt(-secondsBetween(end_, mark)); }
    Span spanAfter(CUevent origin) { return spanEndingAt(secondsBetween(origin, end_)); }

private:
    void queueBatch();
    void queueCopies(std::uint64_t bytes, std::int64_t copies);
    template <class Params>
    void launchPasses(Kernel kernel, std::uint64_t bytes, std::int64_t passes, const Params& params);
    [[nodiscard]] kernels::ChainParams chaseParams() const;
    [[nodiscard]] double hopSeconds();
    [[nodiscard]] double secondsBetween(CUevent from, CUevent to) const;
    Span spanEndingAt(double end);

    Nccl* nccl_;
    Device& device_;
    const Work& work_;
    CUstream stream_;
    CUevent start_;
    CUevent end_;
    std::array<CUevent, 2> batchEnds_;
    std::array<kernels::CopyParams, 2> flows_{};
    CUdeviceptr result_ = 0;
    std::int64_t batchLimit_;
    std::int64_t copiesLeft_;
    std::size_t batchesQueued_ = 0;
    std::size_t batchesDone_ = 0;
    bool finished_ = false;
};

}  // namespace nvbandwidth
