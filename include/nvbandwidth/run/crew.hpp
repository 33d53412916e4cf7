#pragma once

#include <string>
#include <vector>

#include "nvbandwidth/worker/worker.hpp"

namespace nvbandwidth {

// Rank 0's hold on the workers of all ranks, and on what is known of them.
class Crew {
public:
    Crew(Cluster& cluster, Worker& own) : cluster_(cluster), own_(own) {}

    // Builds the topology. With `allGpus`, rank 0 opens every GPU that it sees.
    void discover(bool needsGpus, bool allGpus, bool thorough);
    [[nodiscard]] Topology& topology() { return topology_; }

    // Has each task done by the rank of its GPU, all ranks at once. The outcomes are in the tasks' order.
    // A GPU that a fault has made unusable gets a problem in the topology. `step` completes "while ...".
    template <class Task>
    Outcomes<Task> perform(const std::string& step, const std::vector<Task>& tasks);

    // `task`, once for each rank.
    template <class Task>
    Outcomes<Task> performOnEveryRank(const std::string& step, Task task) {
        std::vector<Task> tasks;
        for (task.gpu = 0; task.gpu < cluster_.world().size(); ++task.gpu) {
            tasks.push_back(task);
        }
        return perform(step, tasks);
    }

    void refreshHealth(bool thorough);

    // The fault in words, with its host and rank.
    [[nodiscard]] std::string describe(const Fault& fault) const {
        return fault.message + topology_.onRank(fault.rank);
    }

private:
    Cluster& cluster_;
    Worker& own_;
    Topology topology_;
};

}  // namespace nvbandwidth
