#include "nearest.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string_view>
#include <utility>

namespace nvbandwidth {
namespace {

std::size_t editDistance(std::string_view one, std::string_view other) {
    const auto lower = [](char letter) { return std::tolower(static_cast<unsigned char>(letter)); };
    std::vector<std::size_t> row(other.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : one) {
        std::size_t diagonal = row[0]++;
        for (std::size_t column = 1; column < row.size(); ++column) {
            const std::size_t replaced = diagonal + (lower(letter) == lower(other[column - 1]) ? 0 : 1);
            diagonal = std::exchange(row[column], std::min({replaced, row[column] + 1, row[column - 1] + 1}));
        }
    }
    return row.back();
}

}  // namespace

std::string nearest(const std::string& typed, const std::vector<std::string>& candidates) {
    constexpr std::size_t longestName = 100;
    const std::string_view start = std::string_view(typed).substr(0, longestName);
    return *std::ranges::min_element(
        candidates, {}, [&](const std::string& candidate) { return editDistance(start, candidate); });
}

}  // namespace nvbandwidth
