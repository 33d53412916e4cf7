// The simulated hardware, as the launcher describes it, and this process's place in it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace nvbandwidth::sim {

inline constexpr int maxGpus = 256;
inline constexpr int maxRanks = 512;
inline constexpr int pciDomain = 0x51B0;  // No real machine has it, so sysfs knows nothing of these GPUs.

// GPUs are numbered across the job.
class Cluster {
public:
    Cluster();  // Ends the process unless nvbandwidth-sim started it.

    // The names are those that state.py writes.
    [[nodiscard]] const std::vector<double>& numbers(std::string_view name) const;
    [[nodiscard]] double number(std::string_view name, int index = 0) const {
        return numbers(name).at(index);
    }
    [[nodiscard]] int whole(std::string_view name, int index = 0) const {
        return static_cast<int>(number(name, index));
    }
    [[nodiscard]] bool has(std::string_view name) const { return number(name) != 0; }

    [[nodiscard]] int node(int gpu) const { return gpu / gpusPerNode; }
    [[nodiscard]] int pciBus(int gpu) const { return gpu % gpusPerNode; }
    [[nodiscard]] int pciDomainOf(int gpu) const { return pciDomain + node(gpu); }
    [[nodiscard]] bool linked(int first, int second) const;
    [[nodiscard]] bool blockedByCgroup(int gpu) const;
    // Those that this process may open, whatever CUDA_VISIBLE_DEVICES says.
    [[nodiscard]] std::vector<int> permittedGpus() const;
    [[nodiscard]] std::string path(const std::string& name) const { return folder_ + "/" + name; }

    // Tells the user, and the launcher.
    void reportViolation(const std::string& message) const;

    int rank = 0;
    int ownGpu = 0;
    int gpus = 0;
    int gpusPerNode = 0;
    std::string gpuName = "NVIDIA";
    std::vector<std::string> uuids;

private:
    std::string folder_;
    std::map<std::string, std::vector<double>, std::less<>> numbers_;
};

// For a failure of the simulator itself.
[[noreturn]] void abandon(const std::string& message);

}  // namespace nvbandwidth::sim
