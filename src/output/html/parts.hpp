#pragma once

// The pieces of the HTML report. Each gives markup in which all outside text is escaped.

#include <string>
#include <string_view>

#include "nvbandwidth/model/report.hpp"

namespace nvbandwidth::output::html {

extern const std::string_view styleSheet;
extern const std::string_view hoverScript;

std::string systemSection(const Report& report);
std::string doctorSection(const Report& report);

std::string heatMapLegend();
std::string heatMap(const Matrix& matrix, const Topology& topology);
// Empty when no route was tried.
std::string routeMap(const Topology& topology);

// Empty for a matrix without a sweep, or without a soak.
std::string sweepChart(const Matrix& matrix);
std::string soakChart(const Matrix& matrix);

// A word on a coloured ground. The tone is "good", "note", "warning", "bad" or "muted".
std::string badge(std::string_view tone, std::string_view word);

// Empty when there is nothing to do.
std::string fixParagraph(const std::string& fix);

}  // namespace nvbandwidth::output::html
