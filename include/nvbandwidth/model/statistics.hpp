#pragma once

#include <span>

namespace nvbandwidth {

// Each gives 0 for too few values.
double median(std::span<const double> values);
double mean(std::span<const double> values);
double coefficientOfVariation(std::span<const double> values);

}  // namespace nvbandwidth
