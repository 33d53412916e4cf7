#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "comparison.hpp"
#include "nvbandwidth/model/report.hpp"

namespace nvbandwidth::analysis {

enum class Path : std::uint8_t { Peer, Host, Memory, Messages };

// A slow cell, and the matrix that it is in.
struct Sighting {
    const Matrix* matrix = nullptr;
    SlowCell cell;

    [[nodiscard]] double value() const { return matrix->cells[cell.index].value; }
};

// The slow cells that one part explains. Those on each path start with the most direct measurements.
using Symptoms = std::map<Path, std::vector<Sighting>>;

// The fewest parts that explain all the slow cells of a report.
struct Culprits {
    std::map<GpuId, Symptoms> gpus;
    std::map<std::pair<GpuId, GpuId>, Symptoms> pairs;  // The lower GpuId first.
    std::vector<Sighting> unplaced;                     // Totals that belong to no single GPU.
};

Culprits findCulprits(const Fleet& fleet, const Report& report);

}  // namespace nvbandwidth::analysis
