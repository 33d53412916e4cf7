#include "result_upstream_devices.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace nvbandwidth::result {
namespace {

struct DeviceLine {
    std::optional<int> rank;
    std::string host;
    Gpu gpu;
};

bool takeWords(std::string_view& text, std::string_view words) {
    const bool found = text.starts_with(words);
    text.remove_prefix(found ? words.size() : 0);
    return found;
}

std::optional<int> takeNumber(std::string_view& text) {
    int number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    text.remove_prefix(end - text.data());
    return error == std::errc{} && number >= 0 ? std::optional(number) : std::nullopt;
}

// What stands between the last `opener` and a closing parenthesis at the very end.
std::string takeTail(std::string_view& text, std::string_view opener) {
    const std::size_t start = text.rfind(opener);
    if (start == std::string_view::npos || !text.ends_with(')')) {
        return "";
    }
    std::string tail(text.substr(start + opener.size()));
    tail.pop_back();
    text = text.substr(0, start);
    return tail;
}

// From "NAME (00000000:1B:00)" to "0000:1b:00.0". A name may itself end in parentheses.
std::string takeBusId(std::string_view& text) {
    std::string_view rest = text;
    std::string busId = takeTail(rest, " (");
    if (std::ranges::count(busId, ':') != 2) {
        return "";
    }
    text = rest;
    std::ranges::transform(busId, busId.begin(), [](unsigned char letter) { return std::tolower(letter); });
    constexpr std::size_t domainDigits = 4;
    const std::size_t digits = std::max(busId.find(':'), domainDigits);
    busId.erase(0, std::min(busId.find_first_not_of('0'), digits - domainDigits));
    return busId.find('.') == std::string::npos ? busId + ".0" : busId;
}

DeviceLine readDeviceLine(const Node& entry) {
    constexpr std::string_view forms =
        R"~(like "0: NAME (BUS)" or "Process 0 (HOST): device 0: NAME (BUS)")~";
    std::string_view text = entry.text();
    text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
    DeviceLine line;
    if (takeWords(text, "Process ")) {
        line.rank = takeNumber(text);
        if (!line.rank || !takeWords(text, " (")) {
            entry.expected(forms);
        }
        line.host = text.substr(0, text.find("): "));
        text.remove_prefix(line.host.size());
        takeWords(text, "): device ");
    } else {
        line.host = takeTail(text, ": (");
    }
    const std::optional<int> ordinal = takeNumber(text);
    if (!ordinal || !takeWords(text, ": ")) {
        entry.expected(forms);
    }
    line.gpu.ordinal = *ordinal;
    line.gpu.busId = takeBusId(text);
    line.gpu.name = text;
    return line;
}

}  // namespace

Topology readDeviceList(const Node& list) {
    std::vector<DeviceLine> lines;
    lines.reserve(list.size());
    for (std::size_t index = 0; index < list.size(); ++index) {
        lines.push_back(readDeviceLine(list.item(index)));
    }
    if (!lines.empty() && lines.front().rank) {
        std::ranges::sort(lines, {}, &DeviceLine::rank);
    }

    Topology topology;
    for (DeviceLine& line : lines) {
        const auto id = static_cast<GpuId>(topology.gpus.size());
        if (line.rank != (lines.front().rank ? std::optional(id) : std::nullopt)) {
            list.expected("one line for each rank, or one for each GPU of a process");
        }
        if (line.rank || id == 0) {
            topology.processes.push_back({.host = line.host});
        }
        line.gpu.rank = line.rank.value_or(0);
        line.gpu.matrixIndex = id;
        // Rank 0's GPUs are known as far as the first ranks took them in order.
        const bool ofRankZero = line.host == lines.front().host && line.gpu.ordinal == id &&
                                topology.processGpus.size() == topology.gpus.size();
        if (!line.rank || ofRankZero) {
            topology.processGpus.push_back(id);
        }
        topology.gpus.push_back(std::move(line.gpu));
    }
    return topology;
}

}  // namespace nvbandwidth::result
