#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fleet.hpp"

namespace nvbandwidth::analysis {

struct SlowCell {
    std::size_t index = 0;
    Hop hop;  // Where the link is not recorded, it has the kind that the rates suggest.
    double reference = 0;
    bool againstNominal = false;  // Nothing healthy was comparable, and the link is known to be degraded.
};

struct Comparison {
    std::vector<SlowCell> slow;
    // For each GPU, how many of its cells to and from other GPUs were judged.
    std::vector<int> sent;
    std::vector<int> received;
};

enum class Strictness : std::uint8_t {
    Suspicion,  // Takes in borderline cells too, so that what is reported has been measured twice.
    Verdict,
};

// The rows of these differ by design: a NUMA node each, or a transfer of the user's choice.
bool isPerNumaNode(const Matrix& matrix);
bool isUserPattern(const Matrix& matrix);

Comparison compareCells(const Fleet& fleet, const Matrix& matrix, Strictness strictness);

}  // namespace nvbandwidth::analysis
