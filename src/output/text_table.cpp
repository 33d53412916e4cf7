#include "text_table.hpp"

#include <algorithm>

namespace nvbandwidth::output {

std::string alignedTable(const std::vector<TextRow>& rows, std::size_t leastWidth) {
    std::size_t firstWidth = 2;
    std::size_t width = leastWidth;
    for (const TextRow& row : rows) {
        firstWidth = std::max(firstWidth, row.at(0).size());
        for (std::size_t column = 1; column < row.size(); ++column) {
            width = std::max(width, row[column].size() + 1);
        }
    }
    // One overlong label must not widen every entry.
    constexpr std::size_t greatestWidth = 40;
    std::string text;
    for (const TextRow& row : rows) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            const std::size_t room = std::min(column == 0 ? firstWidth : width, greatestWidth);
            const std::size_t length = row[column].size();
            text.append(std::max(room, length + (column == 0 ? 0 : 1)) - length, ' ');
            text += row[column];
        }
        text += '\n';
    }
    return text;
}

}  // namespace nvbandwidth::output
