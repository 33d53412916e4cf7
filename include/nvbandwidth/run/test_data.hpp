// What the buffers of a leg hold before it runs, and must hold after.
#pragma once

#include <vector>

#include "nvbandwidth/worker/tasks.hpp"

namespace nvbandwidth {

// The data of an ordinary source. Each has its own, so a copy from the wrong one shows.
kernels::Content contentOf(const Region& source);

std::vector<Fill> sourceFills(const Leg& leg);

// One for each place that the leg's data ends up, once it has moved `amount`.
std::vector<Check> destinationChecks(const Topology& topology, const Leg& leg, const Amount& amount);

// Makes every one of those checks fail until the leg has run.
std::vector<Fill> poisonFills(const Topology& topology, const Leg& leg, const Amount& amount);

// "from GPU 0 (...) to host memory near GPU 1 (...)", for the data that a check looks at.
std::string describeFlow(const Topology& topology, const Leg& leg, const Check& check);

}  // namespace nvbandwidth
