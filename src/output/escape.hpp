#pragma once

#include <string>
#include <string_view>

namespace nvbandwidth::output {

// Each takes any bytes, and puts U+FFFD in place of what is not UTF-8.

// Control characters become spaces, so that outside text cannot start a line or drive a terminal.
std::string oneLine(std::string_view text);

// For the text and the attributes of HTML and XML. Line feeds stay.
std::string markupText(std::string_view text);

void appendJsonString(std::string& json, std::string_view text);

// A spreadsheet shows it as text, even where it looks like a formula.
std::string csvField(std::string_view text);

// With its quotes.
std::string prometheusLabelValue(std::string_view text);

}  // namespace nvbandwidth::output
