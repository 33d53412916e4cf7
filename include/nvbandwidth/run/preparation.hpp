// Decides, before anything is measured, what becomes of each testcase.
#pragma once

#include <optional>

#include "nvbandwidth/model/report.hpp"
#include "nvbandwidth/testcases/testcase.hpp"

namespace nvbandwidth {

struct Selected {
    std::shared_ptr<const Testcase> testcase;
    bool named = false;  // By -t, and not by a prefix or a bare run.
};

// Why a library cannot be used in this job.
struct LibraryObstacles {
    std::optional<TestcaseResult> nccl;
    std::optional<TestcaseResult> mpiWithGpus;
};

struct Prepared {
    std::shared_ptr<const Testcase> testcase;
    // Its verdict so far: Waived or Error when it cannot run; also Error when it runs with routes missing.
    TestcaseResult result;
    bool runs = false;
    bool explained = false;      // A finding on the whole job already gives the cause of its Error.
    bool partialTotals = false;  // Some totals cover only the peers that have a route.
};

// `settings` has the largest size of a sweep.
Prepared prepare(const Selected& selected, const Topology& topology, const Settings& settings,
                 const LibraryObstacles& obstacles);

// Throws UsageError, with the largest -b that does fit all of them.
void refuseWhatDoesNotFit(const std::vector<Prepared>& testcases, const Topology& topology,
                          const Settings& settings);

}  // namespace nvbandwidth
