#pragma once

#include <atomic>

#include "mailbox.hpp"

namespace nvbandwidth {

// Holds a GPU's first stream until open(), so that queueing is not timed and all ranks start together.
class Gate {
public:
    explicit Gate(Device& device)
        : words_(*reinterpret_cast<kernels::GateWords*>(device.mailbox().onHost + gateOffset)),
          ticket_(words_.opened + 1) {
        constexpr std::uint64_t timeoutNanoseconds = 2'000'000'000;
        device.launch(
            {Kernel::HoldGate}, device.stream(),
            kernels::GateParams{device.mailbox().onHostAddress + gateOffset, timeoutNanoseconds, ticket_});
    }
    ~Gate() { open(); }
    Gate(const Gate&) = delete;
    Gate& operator=(const Gate&) = delete;

    void open() { std::atomic_ref(words_.opened).store(ticket_); }
    // Known once the work behind it has finished. That work then started too early.
    [[nodiscard]] bool timedOut() const { return std::atomic_ref(words_.timedOut).load() == ticket_; }

private:
    kernels::GateWords& words_;
    std::uint32_t ticket_;
};

}  // namespace nvbandwidth
