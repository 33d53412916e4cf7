#pragma once

#include "nvbandwidth/worker/tasks.hpp"

namespace nvbandwidth {

// Adds what the operating system and the environment say of this process.
void describeProcess(Discovery& found, bool thorough);

}  // namespace nvbandwidth
