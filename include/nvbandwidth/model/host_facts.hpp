#pragma once

namespace nvbandwidth {

// What the operating system and the environment say about one rank.
struct HostFacts {
    template <class Archive>
    void serialize(Archive& /*archive*/) {}
};

}  // namespace nvbandwidth
