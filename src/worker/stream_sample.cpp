#include <algorithm>
#include <thread>

#include "gate.hpp"
#include "lane.hpp"
#include "nvbandwidth/worker/attempt.hpp"

namespace nvbandwidth {
namespace {

constexpr std::size_t mostGatedLanes = 128;

// The lanes of one GPU. A lane that fails drops out, and the others go on.
class GpuSample {
public:
    GpuSample(const Bench& bench, GpuId gpu) : bench_(bench), gpu_(gpu) {}

    void add(const Work& work, Outcome<Timing>& outcome) { entries_.push_back({work, outcome}); }

    // On every GPU before any gate closes, since creating a stream may wait for a peer.
    void prepare() {
        attempt(fault_, [&] {
            device_ = &bench_.gpus.device(gpu_);
            device_->enter();
            createLanes();
        });
    }

    [[nodiscard]] bool gated() const {
        return entries_.front().work.gated && entries_.size() <= mostGatedLanes;
    }

    void queue() {
        attempt(fault_, [&] {
            if (gated()) {
                device_->enter();
                gate_.emplace(*device_);
                device_->driver().cuEventRecord(opened_, device_->stream());
                beginLanes();
            }
        });
    }

    void openGate() {
        if (gate_) {
            gate_->open();
        }
    }

    void start() {
        if (!gate_) {
            attempt(fault_, [&] {
                device_->enter();
                beginLanes();
            });
        }
        bench_.gpus.observe(gpu_);
    }

    // False once no lane has anything left to do.
    bool advance(bool switchContext) {
        bool busy = false;
        attempt(fault_, [&] {
            if (switchContext) {
                device_->enter();
            }
            forEachLane([&](Lane& lane, Timing&) {
                if (!lane.finished() && lane.advance()) {
                    bench_.cluster.progress();
                }
                busy = busy || !lane.finished();
            });
        });
        return busy;
    }

    // What a failed lane left queued must not run into the next sample.
    void drain() {
        const bool anyFailed = fault_ || std::ranges::any_of(entries_, [](const Entry& entry) {
                                   return entry.outcome.fault.has_value();
                               });
        if (anyFailed && device_ != nullptr && !device_->alive()) {
            fault_ = fault_.value_or(Fault{.message = "another transfer's fault stopped the GPU"});
        }
    }

    void setMark() {
        attempt(fault_, [&] {
            device_->enter();
            device_->driver().cuEventRecord(mark_, device_->stream());
            marked_ = true;
        });
    }

    void collect() {
        attempt(fault_, [&] {
            device_->enter();
            device_->driver().cuStreamSynchronize(device_->stream());
            forEachLane([&](Lane& lane, Timing& timing) {
                timing = {marked_ ? lane.spanBefore(mark_) : lane.spanAfter(opened_),
                          gate_ && gate_->timedOut()};
            });
        });
        for (Entry& entry : entries_) {
            entry.outcome.fault = entry.outcome.fault ? entry.outcome.fault : fault_;
        }
    }

private:
    struct Entry {
        const Work& work;
        Outcome<Timing>& outcome;
        std::optional<Lane> lane;
    };

    void createLanes() {
        opened_ = device_->event(0);
        mark_ = device_->event(1);
        const std::int64_t batchLimit =
            std::max<std::int64_t>(1, mostQueuedBehindGate / std::ssize(entries_));
        for (std::size_t index = 0; index < entries_.size(); ++index) {
            entries_[index].lane.emplace(bench_, *device_, entries_[index].work, device_->stream(index),
                                         2 + index * Lane::eventCount, batchLimit);
        }
    }

    void beginLanes() {
        forEachLane([&](Lane& lane, Timing&) {
            if (gate_ && lane.stream() != device_->stream()) {
                device_->driver().cuStreamWaitEvent(lane.stream(), opened_, 0);
            }
            lane.begin();
        });
    }

    template <class Action>
    void forEachLane(Action action) {
        for (Entry& entry : entries_) {
            attempt(entry.outcome.fault, [&] { action(*entry.lane, entry.outcome.result); });
        }
    }

    const Bench& bench_;
    GpuId gpu_;
    Device* device_ = nullptr;
    CUevent opened_ = nullptr;
    CUevent mark_ = nullptr;
    bool marked_ = false;
    std::vector<Entry> entries_;
    std::optional<Gate> gate_;
    std::optional<Fault> fault_;  // One that costs all the lanes.
};

}  // namespace

Outcomes<Work> sampleOnStreams(const Bench& bench, const std::vector<Work>& works) {
    Outcomes<Work> outcomes(works.size());
    std::map<GpuId, GpuSample> gpus;
    for (std::size_t index = 0; index < works.size(); ++index) {
        gpus.try_emplace(works[index].gpu, bench, works[index].gpu)
            .first->second.add(works[index], outcomes[index]);
    }
    const auto everyGpu = [&](void (GpuSample::*stage)()) {
        for (auto& [gpu, sample] : gpus) {
            (sample.*stage)();
        }
    };
    everyGpu(&GpuSample::prepare);
    everyGpu(&GpuSample::queue);
    bench.cluster.barrier();
    everyGpu(&GpuSample::openGate);
    everyGpu(&GpuSample::start);
    for (bool busy = true; busy; std::this_thread::yield()) {
        busy = false;
        for (auto& [gpu, sample] : gpus) {
            busy = sample.advance(gpus.size() > 1) || busy;
        }
    }
    everyGpu(&GpuSample::drain);
    bench.cluster.barrier();
    // The gates of one process open closer together than its GPUs could set marks, so they are the common
    // instant.
    if (!bench.cluster.aloneInStep() ||
        !std::ranges::all_of(gpus, [](const auto& gpu) { return gpu.second.gated(); })) {
        everyGpu(&GpuSample::setMark);
    }
    everyGpu(&GpuSample::collect);
    return outcomes;
}

}  // namespace nvbandwidth
