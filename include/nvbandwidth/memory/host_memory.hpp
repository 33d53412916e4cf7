#pragma once

#include <optional>
#include <vector>

#include "nvbandwidth/memory/mapping.hpp"

namespace nvbandwidth {

// A `numaNode` of -1 leaves the placement to the kernel.
Mapping allocatePageable(std::uint64_t bytes, int numaNode);
Mapping allocatePinned(const Device& device, std::uint64_t bytes, int numaNode);

// The node that holds the middle of the buffer; empty where the kernel will not say.
std::optional<int> numaNodeOf(const Mapping& mapping);

std::vector<int> allowedNumaNodes();

// Keeps the calling thread to those of its CPUs that are on the node, if it has any there.
void moveThreadNear(int numaNode);

}  // namespace nvbandwidth
