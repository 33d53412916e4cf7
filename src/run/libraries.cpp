#include "libraries.hpp"

#include <algorithm>

#include "job_findings.hpp"
#include "nvbandwidth/doctor/checkup.hpp"

namespace nvbandwidth {

std::optional<TestcaseResult> chooseMpiBuffers(const Topology& topology, Settings& settings,
                                               std::vector<Finding>& findings) {
    if (settings.mpiBuffers == MpiBuffers::Auto) {
        // It needs no finding: the titles and the JSON say which ran, and the JSON why.
        settings.mpiBuffers =
            whyMpiCannotTakeGpuBuffers(topology).empty() ? MpiBuffers::Device : MpiBuffers::Host;
        return std::nullopt;
    }
    if (settings.mpiBuffers == MpiBuffers::Host) {
        return std::nullopt;
    }
    for (int rank = 0; rank < topology.rankCount(); ++rank) {
        if (!topology.processes[rank].mpiClaimsCuda.value_or(true)) {
            return TestcaseResult{
                .status = Status::Error,
                .reason = "--mpiBuffers device would crash, since the MPI library has no CUDA support" +
                          topology.onRank(rank)};
        }
    }
    if (const std::string doubt = whyMpiCannotTakeGpuBuffers(topology); !doubt.empty()) {
        findings.push_back(
            {.code = "mpi-device-buffers",
             .severity = Severity::Warning,
             .message = "MPI is given GPU buffers as asked, which may be slow or crash: " + doubt,
             .fix = "use --mpiBuffers auto"});
    }
    return std::nullopt;
}

std::optional<TestcaseResult> startNccl(Crew& crew) {
    const Topology& topology = crew.topology();
    const std::vector<GpuId> gpus = topology.rankGpus();
    if (!std::ranges::all_of(gpus, [&](GpuId gpu) { return topology.gpus[gpu].usable(); })) {
        return TestcaseResult{.status = Status::Error,
                              .reason = "NCCL needs the GPU of every rank, and one is out"};
    }
    const auto obstacleIn = [&](const Outcomes<StartNccl>& outcomes,
                                bool loading) -> std::optional<TestcaseResult> {
        for (const Outcome<Nccl::Id>& outcome : outcomes) {
            if (outcome.fault && loading && outcome.fault->call.empty()) {
                return TestcaseResult{.status = Status::Waived,
                                      .reason = "NCCL cannot be loaded: " + crew.describe(*outcome.fault)};
            }
            if (outcome.fault) {
                return TestcaseResult{.status = Status::Error,
                                      .reason = "NCCL cannot start: " + crew.describe(*outcome.fault)};
            }
        }
        return std::nullopt;
    };
    const StartNccl load{
        .sharesGpu = ranksShareGpus(topology),
        .oneHost = std::ranges::all_of(gpus, [&](GpuId gpu) { return topology.sameHost(0, gpu); })};
    if (auto obstacle = obstacleIn(crew.performOnEveryRank("loading NCCL", load), true)) {
        return obstacle;
    }
    const Outcomes<StartNccl> made =
        crew.perform<StartNccl>("starting NCCL", {{0, StartNccl::Stage::MakeId}});
    if (auto obstacle = obstacleIn(made, false)) {
        return obstacle;
    }
    return obstacleIn(crew.performOnEveryRank("starting NCCL", StartNccl{.stage = StartNccl::Stage::Join,
                                                                         .id = made.front().result}),
                      false);
}

}  // namespace nvbandwidth
