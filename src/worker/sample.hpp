// Runs this rank's share of one sample. Both ways pass two barriers, whatever fails: one to start together,
// and one after which every rank sets its mark.
#pragma once

#include "nvbandwidth/cluster/cluster.hpp"
#include "nvbandwidth/memory/buffer_store.hpp"
#include "nvbandwidth/worker/local_gpus.hpp"

namespace nvbandwidth {

struct Bench {
    Cluster& cluster;
    LocalGpus& gpus;
    BufferStore& buffers;
    Nccl* nccl;
};

// Work that a GPU does on a stream, timed by events.
Outcomes<Work> sampleOnStreams(const Bench& bench, const std::vector<Work>& works);

// Work that MPI does, timed by the host's clock.
Outcomes<Work> sampleOverMpi(const Bench& bench, const std::vector<Work>& works);

}  // namespace nvbandwidth
