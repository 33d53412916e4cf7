#include "host_kernels.hpp"

#include "kernels.cu"

namespace nvbandwidth::sim {
namespace {

template <class Params>
Params paramsOf(void (*)(Params));

// Flattened, so that the kernel is inlined in the loop over threads.
template <auto Body>
__attribute__((flatten)) double runGrid(const Grid& grid, const void* bytes) {
    decltype(paramsOf(Body)) params;
    std::memcpy(&params, bytes, sizeof params);
    const unsigned threads = grid.threads;
    running() = {.threads = {threads}, .blocks = {grid.blocks}, .grid = &grid};
    for (unsigned repeat = 0; repeat < grid.repeats; ++repeat) {
        for (unsigned block = 0; block < grid.blocks; ++block) {
            for (unsigned thread = 0; thread < threads; ++thread) {
                running().block.x = block;
                running().thread.x = thread;
                Body(params);
            }
        }
    }
    return running().nanoseconds;
}

constexpr int hopper = 90;

constexpr Kernel allKernels[] = {
    {"copyPlain", Signature::copy, "sm_plain", 0, runGrid<kernels::copyPlain>},
    {"copyWide", Signature::copy, "sm_wide", 0, runGrid<kernels::copyWide>},
    {"copyResident", Signature::copy, "sm_resident", 0, runGrid<kernels::copyResident>},
    {"copyTwoWay", Signature::twoWay, "two_way", 0, runGrid<kernels::copyTwoWay>},
    {"copyBulk", Signature::copy, "tma", hopper, runGrid<kernels::copyBulk>},
    {"multicastStore", Signature::copy, "multicast_store", hopper, runGrid<kernels::multicastStore>},
    {"multicastAdd", Signature::copy, "multicast_add", hopper, runGrid<kernels::multicastAdd>},
    {"multicastLoadSum", Signature::copy, "multicast_load_sum", hopper, runGrid<kernels::multicastLoadSum>},
    {"fillContent", Signature::fill, "fill", 0, runGrid<kernels::fillContent>},
    {"checkContent", Signature::check, "check", 0, runGrid<kernels::checkContent>},
    {"fillChain", Signature::fillChain, "fill", 0, runGrid<kernels::fillChain>},
    {"chasePlain", Signature::chase, "chase_sm", 0, runGrid<kernels::chasePlain>},
    {"chaseBulk", Signature::chase, "chase_tma", hopper, runGrid<kernels::chaseBulk>},
    {"holdGate", Signature::gate, "", 0, nullptr},  // The scheduler stands in for it.
};

}  // namespace

const Kernel* findKernel(std::string_view name) {
    const auto* found = std::ranges::find(allKernels, name, &Kernel::name);
    return found != std::end(allKernels) ? found : nullptr;
}

}  // namespace nvbandwidth::sim
