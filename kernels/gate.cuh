#pragma once

#include <intrinsics.cuh>

namespace nvbandwidth::kernels {

// Holds its stream until the host opens the gate. It gives up after a time, and says that it did.
extern "C" __global__ void holdGate(GateParams gate) {
    volatile auto* words = pointerTo<GateWords>(gate.words);
    const std::uint64_t start = clockNanoseconds();
    while (words->opened != gate.ticket) {
        if (clockNanoseconds() - start > gate.timeoutNanoseconds) {
            words->timedOut = gate.ticket;
            return;
        }
    }
}

}  // namespace nvbandwidth::kernels
