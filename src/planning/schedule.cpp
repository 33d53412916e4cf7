#include "nvbandwidth/planning/schedule.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <unordered_set>

namespace nvbandwidth {

Scheduler::Scheduler(const Topology& topology) {
    std::map<std::string, int> numbers;
    const auto numberOf = [&](const std::string& name) {
        return numbers.try_emplace(name, static_cast<int>(numbers.size())).first->second;
    };
    for (const Gpu& gpu : topology.gpus) {
        const Process& process = topology.processes[gpu.rank];
        devices_.push_back(numberOf(gpu.uuid.empty() ? "rank " + std::to_string(gpu.rank) : gpu.uuid));
        machines_.push_back(numberOf("machine " + (process.bootId.empty() ? process.host : process.bootId)));
    }
}

// Empty when the group must run alone.
std::vector<int> Scheduler::resourcesOf(const LegGroup& group, Schedule schedule) const {
    std::vector<int> resources;
    for (const Leg& leg : group) {
        const bool network = usesNetwork(leg.transfer.operation);
        if (schedule == Schedule::Serial ||
            (schedule == Schedule::Auto && !network && leg.link != LinkKind::NvSwitch)) {
            return {};
        }
        for (const GpuId gpu : gpusOf(leg)) {
            resources.push_back(schedule == Schedule::Auto && network ? machines_[gpu] : devices_[gpu]);
        }
    }
    return resources;
}

std::vector<Round> Scheduler::pack(std::vector<LegGroup> batch, Schedule schedule) const {
    std::vector<Round> rounds;
    struct OpenRound {
        std::size_t index;
        std::unordered_set<int> busy;
    };
    std::vector<OpenRound> open;
    for (LegGroup& group : batch) {
        const std::vector<int> resources = resourcesOf(group, schedule);
        if (resources.empty()) {
            rounds.emplace_back().push_back(std::move(group));
            continue;
        }
        auto round = std::ranges::find_if(open, [&](const OpenRound& candidate) {
            return std::ranges::none_of(resources,
                                        [&](int resource) { return candidate.busy.contains(resource); });
        });
        if (round == open.end()) {
            round = open.insert(open.end(), {rounds.size(), {}});
            rounds.emplace_back();
        }
        round->busy.insert(resources.begin(), resources.end());
        rounds[round->index].push_back(std::move(group));
    }
    return rounds;
}

}  // namespace nvbandwidth
