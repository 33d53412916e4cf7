// Writes and checks test data. These wait for the result, so no gate may be closed.
#pragma once

#include "nvbandwidth/worker/tasks.hpp"

namespace nvbandwidth {

void fillOnGpu(Device& device, CUdeviceptr address, const Contents& contents);
kernels::Mismatches checkOnGpu(Device& device, CUdeviceptr address, const Contents& contents);
// Copies the contents, which must be few bytes, into the GPU's own memory and checks them there.
kernels::Mismatches checkCopy(Device& device, CUdeviceptr address, const Contents& contents);

void fillOnHost(void* start, const Contents& contents);
kernels::Mismatches checkOnHost(const void* start, const Contents& contents);

}  // namespace nvbandwidth
