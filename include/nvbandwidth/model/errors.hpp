#pragma once

#include <stdexcept>

namespace nvbandwidth {

// A bad argument or input file. Its message is shown as it is, and the exit status is 2.
class UsageError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

}  // namespace nvbandwidth
