#pragma once

#include <string>
#include <vector>

namespace nvbandwidth {

// The candidate that the fewest edits make of `typed`, ignoring case. There must be one.
std::string nearest(const std::string& typed, const std::vector<std::string>& candidates);

}  // namespace nvbandwidth
