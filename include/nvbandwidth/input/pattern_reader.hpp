#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "nvbandwidth/model/pattern.hpp"

namespace nvbandwidth {

// Reads a --pattern file. Throws UsageError with the file, line and column, and what was expected there.
// GPU numbers are not checked against any job.
Pattern readPattern(const std::filesystem::path& path);

// The same for text that is already decoded. `name` stands for the file in messages and in Pattern::path.
Pattern parsePattern(std::string_view utf8, const std::string& name);

}  // namespace nvbandwidth
