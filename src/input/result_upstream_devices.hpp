#pragma once

#include "nvbandwidth/model/topology.hpp"
#include "result_node.hpp"

namespace nvbandwidth::result {

// The hosts and GPUs of upstream's "GPU Device list", which tells neither UUIDs nor links.
Topology readDeviceList(const Node& list);

}  // namespace nvbandwidth::result
