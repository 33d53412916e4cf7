#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "nvbandwidth/cluster/watchdog.hpp"
#include "nvbandwidth/cluster/world.hpp"

namespace nvbandwidth {

// Runs steps across ranks. Rank 0 sends each rank its share of a step and gathers the replies; the others
// only serve. So no rank ever decides for itself what comes next, and a rank that stops answering is named.
class Cluster {
public:
    using Handler = std::function<std::string(const std::string& request)>;
    // Ends the process, after saying why. It must not return.
    using GiveUp = std::function<void(const std::string& why)>;

    // Every rank makes one. Rank 0 learns the hosts' names here.
    Cluster(World& world, Watchdog& watchdog, double timeoutSeconds, GiveUp giveUp);

    [[nodiscard]] World& world() { return world_; }

    // Rank 0: runs a step on the ranks that have a request, itself included. `step` completes "while ...".
    std::map<int, std::string> exchange(const std::string& step, const std::map<int, std::string>& requests,
                                        const Handler& own);
    // Rank 0: lets the others return from serve().
    void dismiss();
    // Every other rank.
    void serve(const Handler& handler);

    // These are for a Handler.

    // Waits for all the ranks of this step. Each must call it equally often, whatever has failed.
    void barrier();
    [[nodiscard]] bool aloneInStep() const { return signalTo_.empty(); }
    // Something moved, so the step is slow and not stuck.
    void progress();
    // To be called over and over while waiting for a peer. It ends the job when the wait is too long.
    void stayInTouch();

private:
    struct Envelope;

    // Spins when `urgent`; otherwise sleeps more and more.
    void waitUntil(const std::function<bool()>& done, bool urgent);
    std::string handle(const Envelope& envelope, const Handler& handler);
    void sendHeartbeats();
    void callRoll();
    [[nodiscard]] std::string onRank(int rank) const;

    World& world_;
    Watchdog& watchdog_;
    double timeoutSeconds_;
    GiveUp giveUp_;
    std::vector<std::string> hosts_;
    std::string step_;
    std::vector<int> awaited_;   // On rank 0: who has not yet replied.
    std::vector<int> signalTo_;  // The partners of this rank in each stage of a barrier.
    std::vector<int> waitFor_;
    Clock::time_point lastHeard_ = Clock::now();
    Clock::time_point lastHeartbeat_ = Clock::now();
    Clock::time_point lastInTouch_ = Clock::now();
};

}  // namespace nvbandwidth
