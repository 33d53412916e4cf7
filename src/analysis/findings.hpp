#pragma once

#include <cstddef>
#include <set>
#include <vector>

#include "culprits.hpp"
#include "nvbandwidth/analysis/judge.hpp"

// The sources of judge()'s findings, one file each.
namespace nvbandwidth::analysis {

// One finding for each node, GPU or pair at fault.
std::vector<Finding> slowFindings(const Fleet& fleet, const Culprits& culprits, const Settings& settings);

// Links far under their nominal rate, other than those of GPUs that are `alreadyNamed`.
std::vector<Finding> lowShareFindings(const Fleet& fleet, const Report& report,
                                      const std::set<GpuId>& alreadyNamed);

std::vector<Finding> soakFindings(const Fleet& fleet, const Report& report);

std::vector<Finding> floorFindings(const Fleet& fleet, const Report& report,
                                   const std::vector<Floor>& floors);

std::vector<Finding> baselineFindings(const Fleet& fleet, const Report& report, const Report& baseline,
                                      double tolerancePercent);

// Calls visit(matrix, index) for each measured cell.
template <class Visit>
void forEachMeasuredCell(const Report& report, Visit visit) {
    for (const TestcaseResult& testcase : report.testcases) {
        for (const Matrix& matrix : testcase.matrices) {
            for (std::size_t index = 0; index < matrix.cells.size(); ++index) {
                if (matrix.cells[index].measured()) {
                    visit(matrix, index);
                }
            }
        }
    }
}

}  // namespace nvbandwidth::analysis
