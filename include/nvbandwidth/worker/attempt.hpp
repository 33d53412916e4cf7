#pragma once

#include <exception>
#include <optional>

#include "nvbandwidth/cuda/driver.hpp"
#include "nvbandwidth/memory/fd_exchange.hpp"
#include "nvbandwidth/model/route.hpp"

namespace nvbandwidth {

// Runs `action` unless there is already a fault, and turns what it throws into one.
// Nothing may leave a rank's share of a step by exception: its peers would wait for it in a barrier.
template <class Action>
void attempt(std::optional<Fault>& fault, Action action) {
    if (fault) {
        return;
    }
    try {
        action();
    } catch (const DriverError& error) {
        fault = Fault{error.call(), error.code(), error.what()};
    } catch (const SocketError& error) {
        fault = Fault{error.call(), error.code().value(), error.what()};
    } catch (const std::exception& error) {
        fault = Fault{.message = error.what()};
    }
}

}  // namespace nvbandwidth
