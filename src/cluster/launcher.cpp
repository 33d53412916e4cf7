#include "nvbandwidth/cluster/launcher.hpp"

#include <sys/utsname.h>

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace nvbandwidth {
namespace {

std::optional<int> firstNumber(std::initializer_list<const char*> variables) {
    for (const char* variable : variables) {
        const char* text = std::getenv(variable);
        int number = 0;
        if (text != nullptr && std::from_chars(text, text + std::strlen(text), number).ec == std::errc{} &&
            number >= 0) {
            return number;
        }
    }
    return std::nullopt;
}

}  // namespace

LaunchInfo readLaunchInfo() {
    const auto rank = firstNumber({"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"});
    if (!rank) {
        return {.srunWithoutMpi = firstNumber({"SLURM_STEP_NUM_TASKS"}).value_or(1) > 1};
    }
    // Slurm's variables come last: inside an allocation they describe mpirun's daemons, not the ranks.
    return {.launched = true,
            .rank = *rank,
            .size = firstNumber({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}).value_or(0),
            .localRank = firstNumber(
                {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PMI_LOCAL_RANK", "SLURM_LOCALID"})};
}

std::string hostName() {
    utsname system{};
    return uname(&system) == 0 ? system.nodename : "unknown";
}

}  // namespace nvbandwidth
