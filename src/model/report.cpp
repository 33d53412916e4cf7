#include "nvbandwidth/model/report.hpp"

#include <algorithm>

namespace nvbandwidth {

ExitStatus exitStatusOf(const Report& report) {
    const auto anyTestcase = [&](Status status) {
        return std::ranges::any_of(report.testcases,
                                   [&](const auto& result) { return result.status == status; });
    };
    if (report.usageError || anyTestcase(Status::NotFound)) {
        return ExitStatus::Usage;
    }
    const bool errorFound = std::ranges::any_of(report.findings, [](const Finding& finding) {
        return finding.severity == Severity::Error && !finding.failsCheck;
    });
    const bool doctorObjects = std::ranges::any_of(
        report.doctor, [](const DoctorCheck& check) { return check.status == CheckStatus::Error; });
    if (!report.complete || !report.errors.empty() || anyTestcase(Status::Error) || errorFound ||
        doctorObjects) {
        return ExitStatus::Failed;
    }
    if (report.verdict && !report.verdict->passed) {
        // A check can also fail because nothing was measured, which says nothing about speed.
        return std::ranges::any_of(report.findings, &Finding::failsCheck) ? ExitStatus::TooSlow
                                                                          : ExitStatus::Failed;
    }
    return ExitStatus::Done;
}

}  // namespace nvbandwidth
