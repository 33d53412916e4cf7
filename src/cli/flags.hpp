// The one list of flags. The help is made from it, and the manual page and shell completion from the help.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace nvbandwidth {

// The values of each flag that was given, by its long name, as they were typed.
using GivenFlags = std::map<std::string, std::vector<std::string>>;

// Throws UsageError for what is not a flag, or lacks its value.
GivenFlags readFlags(const std::vector<std::string>& arguments);

std::string helpText();

}  // namespace nvbandwidth
