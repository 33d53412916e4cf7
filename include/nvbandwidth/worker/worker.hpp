#pragma once

#include <memory>
#include <string>

#include "nvbandwidth/cluster/cluster.hpp"
#include "nvbandwidth/memory/buffer_store.hpp"
#include "nvbandwidth/worker/local_gpus.hpp"

namespace nvbandwidth {

// Carries out tasks on this rank. Every rank has one, rank 0 too.
class Worker {
public:
    Worker(Cluster& cluster, LocalGpus& gpus, const Seat& seat)
        : cluster_(cluster), gpus_(gpus), seat_(seat) {}

    // From an encoded TaskList to its encoded Outcomes.
    std::string handle(const std::string& request);

private:
    template <class Task>
    Outcomes<Task> performAll(const std::vector<Task>& tasks);
    Outcomes<Work> performAll(const std::vector<Work>& works);

    Discovery perform(const Discover& task);
    Nothing perform(const Allocate& task);
    ShareToken perform(const Export& task);
    Nothing perform(const Import& task);
    Nothing perform(const BindMulticast& task);
    Nothing perform(const Fill& task);
    kernels::Mismatches perform(const Check& task);
    GpuHealth perform(const ReadHealth& task);
    Nccl::Id perform(const StartNccl& task);
    Nothing perform(const Release& task);

    Device& enter(GpuId gpu);

    Cluster& cluster_;
    LocalGpus& gpus_;
    Seat seat_;
    BufferStore buffers_;
    std::unique_ptr<Nccl> nccl_;
};

}  // namespace nvbandwidth
