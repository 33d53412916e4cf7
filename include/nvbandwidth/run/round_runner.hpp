#pragma once

#include <functional>
#include <list>

#include "nvbandwidth/model/report.hpp"
#include "nvbandwidth/run/kernel_choice.hpp"
#include "nvbandwidth/run/provisioner.hpp"

namespace nvbandwidth {

// Where the rounds of one testcase put what they find.
struct Tally {
    const Settings& settings;
    const Plan& plan;
    TestcaseResult& result;
    std::vector<std::string> errors;  // Each once.

    void addError(const std::string& error);
};

// Measures one round: fills the sources, takes the samples, checks the destinations.
class RoundRunner {
public:
    using OnFinding = std::function<void(Finding)>;

    RoundRunner(Crew& crew, Provisioner& provisioner, OnFinding onFinding);

    // A leg that fails takes with it the legs that it is tied to by a GPU. The rest are measured without
    // them.
    void measure(Round round, Tally& tally);

private:
    struct Running;
    using RunningList = std::list<Running>;

    void refuseUnready(Running& group) const;
    void fillSources(RunningList& groups);
    void poison(RunningList& groups, const Tally& tally);
    void sample(RunningList& groups, Tally& tally);
    void verify(RunningList& groups, Tally& tally);
    [[nodiscard]] bool mustVerify(const Leg& leg, const Tally& tally) const;
    [[nodiscard]] std::vector<Work> worksOf(const LegGroup& group, const Leg& leg, const Amount& amount,
                                            Tally& tally);
    void noteGateTimeout();

    Crew& crew_;
    Provisioner& provisioner_;
    KernelChooser kernels_;
    OnFinding onFinding_;
    int gateTimeoutsInARow_ = 0;
    bool gateWorks_ = true;
};

}  // namespace nvbandwidth
