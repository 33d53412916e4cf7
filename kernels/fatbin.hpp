#pragma once

namespace nvbandwidth::kernels {

// The compiled kernels, as cuModuleLoadData takes them.
const void* fatbin();

}  // namespace nvbandwidth::kernels
