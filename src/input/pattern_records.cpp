#include "pattern_records.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace nvbandwidth::pattern_file {

std::string plainText(std::string_view utf8) {
    constexpr auto replacements = std::to_array<std::pair<std::string_view, std::string_view>>({
        {"\r\r\n", "\n"},  // CRLF, written through a stream that adds a CR of its own.
        {"\r\n", "\n"},
        {"\r", "\n"},
        {"\x1a", ""},     // The end-of-file mark of DOS.
        {"\u00a0", " "},  // No-break, figure, thin, narrow no-break and ideographic spaces.
        {"\u2007", " "},
        {"\u2009", " "},
        {"\u202f", " "},
        {"\u3000", " "},
        {"\u200b", ""},  // Zero-width space and byte-order mark.
        {"\ufeff", ""},
    });
    std::string text;
    text.reserve(utf8.size());
    while (!utf8.empty()) {
        const bool printable = utf8.front() >= ' ' && utf8.front() <= '~';
        const auto* match =
            printable ? replacements.end() : std::ranges::find_if(replacements, [&](const auto& entry) {
                return utf8.starts_with(entry.first);
            });
        if (match == replacements.end()) {
            text += utf8.front();
            utf8.remove_prefix(1);
        } else {
            text += match->second;
            utf8.remove_prefix(match->first.size());
        }
    }
    return text;
}

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view blanks = " \t\n";
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    return text.substr(0, text.find_last_not_of(blanks) + 1);
}

void Cursor::advance(std::size_t bytes) {
    const std::string_view passed = rest_.substr(0, bytes);
    line_ += static_cast<int>(std::ranges::count(passed, '\n'));
    rest_.remove_prefix(passed.size());
}

void Cursor::skipLine() {
    advance(restOfLine().size() + 1);
}

void Cursor::skipPadding(char delimiter) {
    advance(rest_.find_first_not_of(delimiter == '\t' ? " " : " \t"));
}

bool Cursor::readQuoted(std::string& text) {
    advance(1);
    for (std::size_t quote = rest_.find('"'); quote != std::string_view::npos; quote = rest_.find('"')) {
        text += rest_.substr(0, quote);
        advance(quote + 1);
        if (!rest_.starts_with('"')) {
            return true;
        }
        text += '"';
        advance(1);
    }
    return false;
}

Record Cursor::readRecord(char delimiter) {
    constexpr std::size_t widestSpreadsheet = 16384;
    const std::string ends{delimiter, '\n'};
    Record record;
    while (true) {
        skipPadding(delimiter);
        Field& field = record.fields.emplace_back(Field{"", line_});
        if (record.fields.size() > widestSpreadsheet) {
            record.expected = "the end of the row, after so many columns";
            return record;
        }
        if (rest_.starts_with('"') && !readQuoted(field.text)) {
            record.expected = "a closing quote";
            return record;
        }
        // Text after a closing quote belongs to the field, as it does in a spreadsheet. If the quotes span
        // lines, it more likely shows a quote left open, which would swallow the rows between.
        const std::string_view unquoted = rest_.substr(0, rest_.find_first_of(ends));
        if (line_ != field.line && !trimmed(unquoted).empty()) {
            record.expected = "a closing quote at the end of the cell";
            return record;
        }
        field.text += unquoted;
        advance(unquoted.size());
        const bool more = rest_.starts_with(delimiter);
        advance(1);
        if (!more) {
            return record;
        }
    }
}

}  // namespace nvbandwidth::pattern_file
