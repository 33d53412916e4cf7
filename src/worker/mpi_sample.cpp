#include <algorithm>
#include <thread>

#include "pipe.hpp"

namespace nvbandwidth {
namespace {

// One Work. A sender's clock runs until the receiver's receipt arrives, so that buffering cannot flatter it.
class Conversation {
public:
    Conversation(const Bench& bench, const Work& work, Outcome<Timing>& outcome)
        : world_(bench.cluster.world()),
          work_(work),
          outcome_(outcome),
          pingPong_(work.operation == Operation::MpiPingPong) {
        for (std::size_t flow = 0; flow < work.flows.size(); ++flow) {
            pipes_.emplace_back(bench, work, work.flows[flow], work.receiving == (flow == 1), outcome.fault);
        }
    }

    void start() {
        if (!pingPong_ && !work_.receiving) {
            receipt_ = world_.startReceive(nullptr, 0, work_.peerRank, Channel::Receipt);
        }
        start_ = Clock::now();
        pipes_.front().start(pingPong_ ? 1 : work_.amount.copies);
    }

    // True when anything moved.
    bool advance() {
        if (end_) {
            return false;
        }
        if (turn_ == turns()) {
            end_ = world_.finished(receipt_) ? std::optional(Clock::now()) : std::nullopt;
            return end_.has_value();
        }
        Pipe& pipe = pipes_[turn_ % pipes_.size()];
        const bool moved = pipe.advance();
        if (pipe.finished() && ++turn_ < turns()) {
            pipes_[turn_ % pipes_.size()].start(1);
        } else if (turn_ == turns() && !pingPong_ && work_.receiving) {
            receipt_ = world_.startSend(nullptr, 0, work_.peerRank, Channel::Receipt);
        }
        return moved;
    }

    [[nodiscard]] bool finished() const { return end_.has_value(); }

    void report(Clock::time_point mark) {
        Span& span = outcome_.result.span;
        span.start = std::chrono::duration<double>(start_ - mark).count();
        span.end = std::chrono::duration<double>(*end_ - mark).count();
        span.hopSeconds = span.seconds() / static_cast<double>(turns());
    }

private:
    [[nodiscard]] std::int64_t turns() const { return pingPong_ ? 2 * work_.amount.copies : 1; }

    World& world_;
    const Work& work_;
    Outcome<Timing>& outcome_;
    bool pingPong_;
    std::vector<Pipe> pipes_;
    std::int64_t turn_ = 0;
    World::Request receipt_;
    Clock::time_point start_;
    std::optional<Clock::time_point> end_;
};

}  // namespace

Outcomes<Work> sampleOverMpi(const Bench& bench, const std::vector<Work>& works) {
    constexpr int idlePollsBeforeYield = 64;
    Outcomes<Work> outcomes(works.size());
    std::vector<Conversation> conversations;
    conversations.reserve(works.size());
    for (std::size_t index = 0; index < works.size(); ++index) {
        conversations.emplace_back(bench, works[index], outcomes[index]);
    }
    bench.cluster.barrier();
    std::ranges::for_each(conversations, &Conversation::start);
    for (int idlePolls = 0; !std::ranges::all_of(conversations, &Conversation::finished);) {
        if (std::ranges::count_if(conversations, &Conversation::advance) > 0) {
            bench.cluster.progress();
            idlePolls = 0;
        } else if (++idlePolls == idlePollsBeforeYield) {
            bench.cluster.stayInTouch();
            std::this_thread::yield();
            idlePolls = 0;
        }
    }
    bench.cluster.barrier();
    const Clock::time_point mark = Clock::now();
    for (Conversation& conversation : conversations) {
        conversation.report(mark);
    }
    return outcomes;
}

}  // namespace nvbandwidth
