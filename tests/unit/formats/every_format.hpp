#pragma once

#include <string>
#include <vector>

#include "nvbandwidth/output/formats.hpp"
#include "nvbandwidth/output/text.hpp"

namespace nvbandwidth::samples {

inline std::vector<std::string> everyFormat(const Report& report) {
    std::vector<std::string> documents{toJson(report), toCsv(report), toPrometheus(report), toJunit(report),
                                       toHtml(report)};
    for (const TextLayout layout : {TextLayout::Plain, TextLayout::PerfSums, TextLayout::PerfCells}) {
        const TextStyle style{.layout = layout, .verbose = true};
        std::string text = textPreamble(report, style);
        for (const TestcaseResult& result : report.testcases) {
            text += textRunning(result.name) + textResult(result, style);
        }
        documents.push_back(text + textClosing(report, style));
    }
    return documents;
}

}  // namespace nvbandwidth::samples
