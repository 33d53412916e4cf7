#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nvbandwidth/model/report.hpp"

namespace nvbandwidth::samples {

// Markup, quotes, a formula, line breaks, a terminal escape, and bytes that are not UTF-8.
inline const std::string awkwardText =
    "=1+1,\"<b>&'\\\nSUM 9\r\x1b[0m\t;@x \xC3\xA9\xFF\xED\xA0\x80\xEF\xBF\xBF\xE2\x82";

// A simulated job with a rank for each GPU, and no testcases.
Report cluster(int hosts, int gpusPerHost);

// A read testcase in which the cell of a row and a column is 700 + row + column / 10.
TestcaseResult pairTestcase(const Report& report, const std::string& name = "pairs");

// One row of latencies, 600 + column.
TestcaseResult latencyTestcase(const Report& report);

void addSweep(Matrix& matrix);
void addSoak(Matrix& matrix);

// Every kind of testcase, finding and check, on two hosts with one GPU each. It fails.
Report everything();

// Any shape, with awkward text wherever text goes.
Report randomReport(std::uint32_t seed);

// Every field that ranks exchange, through Gpu::serialize, so independently of the JSON's list of keys.
std::string fieldsOf(Gpu gpu);

std::vector<std::string> linesOf(const std::string& text);
std::size_t occurrences(const std::string& text, const std::string& part);

}  // namespace nvbandwidth::samples
