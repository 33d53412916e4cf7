#pragma once

#include <string>
#include <vector>

namespace nvbandwidth {

struct BuildInfo {
    std::string version;
    std::string commit;
};

// The whole program, on any rank. Gives the exit status.
int runProgram(const std::vector<std::string>& arguments, const BuildInfo& build);

}  // namespace nvbandwidth
