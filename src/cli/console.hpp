#pragma once

#include <optional>
#include <string>

#include "nvbandwidth/cluster/watchdog.hpp"

namespace nvbandwidth {

// Standard output and standard error, each write flushed, with a progress line that stays out of their way.
class Console {
public:
    explicit Console(bool forceProgress = false);

    void out(const std::string& text);
    void err(const std::string& text);
    // One line that starts with "ERROR: ", whatever characters `message` holds.
    void error(const std::string& message);
    void progress(double fraction);

    // Standard output could not be written.
    [[nodiscard]] bool lostOutput() const { return lostOutput_; }

private:
    void eraseProgress();

    bool terminal_;
    bool showProgress_;
    bool progressVisible_ = false;
    bool lostOutput_ = false;
    std::optional<Clock::time_point> start_;
    Clock::time_point lastShown_;
};

}  // namespace nvbandwidth
