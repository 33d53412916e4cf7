#pragma once

#include "nvbandwidth/run/round_runner.hpp"

namespace nvbandwidth {

// Runs any plan.
class Executor {
public:
    // Told how much of a plan is done, from 0 to 1.
    using OnProgress = std::function<void(double)>;

    Executor(Crew& crew, Provisioner& provisioner, RoundRunner::OnFinding onFinding);

    // The result has no name yet. Its status is Error when anything failed.
    TestcaseResult run(const Plan& plan, const Settings& settings, const OnProgress& onProgress);

private:
    // The legs of each group that have a route. `missing` gets the others, with the reason.
    std::vector<LegGroup> bindBatch(std::size_t index, const Tally& tally,
                                    std::vector<std::pair<Leg, std::string>>& missing);
    void runBatch(std::size_t index, const Scheduler& scheduler, Tally& tally);
    void measure(Round round, Tally& tally);
    bool provesIndependent(const Round& round, Tally& tally);
    void remeasureSuspects(Tally& tally);

    Crew& crew_;
    Provisioner& provisioner_;
    RoundRunner rounds_;
    Schedule schedule_ = Schedule::Auto;  // For the plan being run. Auto until it is confirmed or refuted.
    bool confirmed_ = false;
};

}  // namespace nvbandwidth
