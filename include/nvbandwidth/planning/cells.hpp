// What legs write into the cells of their matrices, apart from the figures.
#pragma once

#include <string>
#include <vector>

#include "nvbandwidth/planning/schedule.hpp"

namespace nvbandwidth {

// The plan's matrices, with every cell not applicable.
std::vector<Matrix> blankMatrices(const Plan& plan);

Cell& cellAt(std::vector<Matrix>& matrices, const CellRef& cell);

// Writes what is known before measuring: the cells' ends, link and route. Once for each group.
void describeCells(const LegGroup& legs, std::vector<Matrix>& matrices);

void leaveUnmeasured(const Leg& leg, CellState state, const std::string& reason,
                     std::vector<Matrix>& matrices);

}  // namespace nvbandwidth
