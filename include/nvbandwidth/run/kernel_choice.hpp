#pragma once

#include <map>
#include <string>
#include <tuple>

#include "nvbandwidth/run/crew.hpp"

namespace nvbandwidth {

// Picks the shape of the SM copy kernel by a short race, once for each kind of link and direction.
class KernelChooser {
public:
    explicit KernelChooser(Crew& crew) : crew_(crew) {}

    // `work` is the leg's, and its buffers are ready. The choice is also recorded in `choices`.
    Kernel choose(const Leg& leg, Work work, std::map<std::string, std::string>& choices);

private:
    Crew& crew_;
    // Small buffers can favour another shape, so the last part is the size's order of magnitude.
    std::map<std::tuple<LinkKind, bool, int>, Kernel> chosen_;
};

}  // namespace nvbandwidth
