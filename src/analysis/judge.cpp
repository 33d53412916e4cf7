#include "nvbandwidth/analysis/judge.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "codes.hpp"
#include "evidence.hpp"
#include "findings.hpp"
#include "wording.hpp"

namespace nvbandwidth {
namespace {

std::set<GpuId> gpusNamedIn(const analysis::Culprits& culprits) {
    std::set<GpuId> named;
    for (const auto& [id, symptoms] : culprits.gpus) {
        named.insert(id);
    }
    for (const auto& [pair, symptoms] : culprits.pairs) {
        named.insert({pair.first, pair.second});
    }
    return named;
}

// "slow-gpu on GPU 3" for each finding that fails the check.
std::vector<std::string> objectionsIn(const Report& report) {
    std::vector<std::string> objections;
    for (const Finding& finding : report.findings) {
        if (!finding.failsCheck && finding.severity != Severity::Error) {
            continue;
        }
        std::vector<std::string> gpus(finding.gpus.size());
        std::ranges::transform(finding.gpus, gpus.begin(), [](int index) { return std::to_string(index); });
        objections.push_back(gpus.empty()
                                 ? finding.code
                                 : fmt::format("{} on GPU{} {}", finding.code, gpus.size() == 1 ? "" : "s",
                                               analysis::listSome(gpus, ", ", 4)));
    }
    return objections;
}

// The report must have no verdict yet.
Verdict verdictOn(const Report& report) {
    std::size_t measured = 0;
    analysis::forEachMeasuredCell(report, [&](const Matrix&, std::size_t) { ++measured; });
    if (measured == 0) {
        return {false, "Nothing was measured."};
    }
    const std::string objections = analysis::listSome(objectionsIn(report), "; ");
    if (exitStatusOf(report) != ExitStatus::Done) {
        return {false, fmt::format("The run {}{}{}.", report.complete ? "had errors" : "is incomplete",
                                   objections.empty() ? "" : ": ", objections)};
    }
    if (!objections.empty()) {
        return {false, fmt::format("Too slow: {}.", objections)};
    }
    return {true, fmt::format("Nothing slow in {}.", analysis::counted(measured, "measured cell"))};
}

}  // namespace

void judge(Report& report, const Expectations& expectations) {
    std::erase_if(report.findings, [](const Finding& finding) {
        return std::ranges::count(analysis::code::all, finding.code) > 0;
    });
    report.verdict.reset();
    const auto add = [&](const std::vector<Finding>& findings) {
        report.findings.insert(report.findings.end(), findings.begin(), findings.end());
    };

    const analysis::Fleet fleet(report.topology);
    const analysis::Culprits culprits = findCulprits(fleet, report);
    const std::set<GpuId> named = gpusNamedIn(culprits);
    add(slowFindings(fleet, culprits, report.settings));
    add(floorFindings(fleet, report, expectations.floors));
    if (expectations.baseline) {
        add(baselineFindings(fleet, report, *expectations.baseline, expectations.tolerancePercent));
    }
    add(soakFindings(fleet, report));
    add(evidenceFindings(fleet, report.settings, named));
    add(lowShareFindings(fleet, report, named));

    if (expectations.check || !expectations.floors.empty() || expectations.baseline) {
        report.verdict = verdictOn(report);
    }
}

}  // namespace nvbandwidth
