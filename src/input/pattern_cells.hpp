#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "nvbandwidth/model/pattern.hpp"

// The values in the cells of a pattern file. Each reader takes a word, and is empty if it does not fit.
namespace nvbandwidth::pattern_file {

// A cell in lower case, without the spaces and quotes around it.
std::string wordOf(std::string_view cell);

std::optional<std::int64_t> readRound(std::string_view word);
std::optional<PatternEndpoint> readEndpoint(std::string_view word);
std::optional<Engine> readEngine(std::string_view word);
std::optional<bool> readSourceExecutes(std::string_view word);
std::optional<std::uint64_t> readBytes(std::string_view word);

}  // namespace nvbandwidth::pattern_file
