#pragma once

#include "nvbandwidth/output/report_file.hpp"
#include "selection.hpp"

namespace nvbandwidth {

// What the options name on disk. Only rank 0 needs it.
struct Inputs {
    Expectations expectations;
    std::vector<ReportFile> files;
    std::optional<Report> saved;
    std::shared_ptr<const Testcase> pattern;
};

// Reads every input and proves every output path. Throws UsageError.
Inputs openInputs(const Options& options);

}  // namespace nvbandwidth
