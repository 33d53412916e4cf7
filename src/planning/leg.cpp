#include "nvbandwidth/planning/leg.hpp"

#include <algorithm>

namespace nvbandwidth {
namespace {

constexpr int sendStagingSlot = -2;
constexpr int receiveStagingSlot = -3;

const Team* teamOf(const Plan& plan, const Transfer& transfer) {
    for (const Endpoint& end : {transfer.source, transfer.destination}) {
        if (end.memory == Memory::Multicast) {
            return &*std::ranges::find_if(plan.teams,
                                          [&](const Team& team) { return team.members.front() == end.gpu; });
        }
    }
    return nullptr;
}

Route routeOf(const Topology& topology, const Settings& settings, const Transfer& transfer) {
    if (usesNccl(transfer.operation)) {
        return Route::Nccl;
    }
    if (usesMpi(transfer.operation)) {
        const bool direct =
            transfer.source.memory == Memory::Device && settings.mpiBuffers == MpiBuffers::Device;
        return direct ? Route::MpiDevice : Route::MpiHost;
    }
    const auto far = farEndOf(topology, transfer);
    return far ? routesTo(topology, *far).at(far->accessor, far->owner).route : Route::Direct;
}

LinkKind linkOf(const Topology& topology, const Transfer& transfer) {
    const auto& [operation, executor, source, destination, bytes, cells, weight] = transfer;
    if (operation == Operation::NcclAllReduce) {
        const auto elsewhere = [&](GpuId gpu) { return !topology.sameMachine(0, gpu); };
        return std::ranges::any_of(topology.rankGpus(), elsewhere) ? LinkKind::Network : LinkKind::WithinHost;
    }
    if (usesNetwork(operation)) {
        return topology.sameMachine(source.gpu, destination.gpu) ? LinkKind::WithinHost : LinkKind::Network;
    }
    if (source.memory == Memory::Multicast || destination.memory == Memory::Multicast) {
        return LinkKind::NvSwitch;
    }
    const auto isLocal = [&](const Endpoint& end) {
        return end.gpu == noGpu || topology.sameDevice(end.gpu, transfer.executor);
    };
    if (source.memory == Memory::Host || destination.memory == Memory::Host) {
        return isLocal(source) && isLocal(destination) ? hostLink(topology.gpus[executor])
                                                       : LinkKind::PeerHost;
    }
    if (isLocal(source) && isLocal(destination)) {
        return LinkKind::LocalMemory;
    }
    return peerLink(topology, source.gpu == executor || source.gpu == noGpu ? destination.gpu : source.gpu,
                    executor);
}

std::optional<Region> regionOf(const Endpoint& end, const Leg& leg, bool hostIsFar) {
    if (end.gpu == noGpu) {
        return std::nullopt;
    }
    // A GPU's own end is of the route's kind too, so that one buffer serves for its reads and for its peers'.
    const bool byHandle = leg.route == Route::Fabric || leg.route == Route::Fd;
    const bool ordinary = !byHandle || (end.memory == Memory::Host && !hostIsFar);
    return Region{{end.memory, end.gpu, end.slot, end.numaNode, ordinary ? Route::Direct : leg.route},
                  end.offset};
}

}  // namespace

std::optional<FarEnd> farEndOf(const Topology& topology, const Transfer& transfer) {
    if (usesNetwork(transfer.operation)) {
        return std::nullopt;
    }
    for (const Endpoint& end : {transfer.source, transfer.destination}) {
        if (end.gpu == noGpu || end.gpu == transfer.executor) {
            continue;
        }
        // Pinned memory is open to every GPU of its process.
        const bool host = end.memory == Memory::Host;
        if (!host || topology.gpus[end.gpu].rank != topology.gpus[transfer.executor].rank) {
            return FarEnd{transfer.executor, end.gpu, host};
        }
    }
    return std::nullopt;
}

const RouteTable& routesTo(const Topology& topology, const FarEnd& end) {
    return end.host ? topology.hostRoutes : topology.deviceRoutes;
}

bool lacksRoute(const Topology& topology, const FarEnd& end) {
    const RouteTable& routes = routesTo(topology, end);
    return !routes.empty() && routes.at(end.accessor, end.owner).tried &&
           routes.at(end.accessor, end.owner).route == Route::None;
}

Leg bind(const Topology& topology, const Settings& settings, const Plan& plan, const Transfer& transfer) {
    Leg leg{.transfer = transfer, .link = linkOf(topology, transfer), .team = teamOf(plan, transfer)};
    leg.route = leg.team != nullptr ? leg.team->route : routeOf(topology, settings, transfer);
    const auto far = farEndOf(topology, transfer);
    const bool hostIsFar = far && far->host;
    leg.flows.push_back(
        {regionOf(transfer.source, leg, hostIsFar), regionOf(transfer.destination, leg, hostIsFar)});
    if (transfer.operation == Operation::TwoWaySm || transfer.operation == Operation::MpiPingPong) {
        Flow back{leg.flows.front().to, leg.flows.front().from};
        std::swap(back.from->buffer.slot, back.to->buffer.slot);
        leg.flows.push_back(back);
    }
    return leg;
}

BufferId stagingBuffer(GpuId gpu, bool sending) {
    return {Memory::Host, gpu, sending ? sendStagingSlot : receiveStagingSlot};
}

Region backingOf(const Region& multicast, GpuId member) {
    Region backing = multicast;
    backing.buffer.memory = Memory::Backing;
    backing.buffer.gpu = member;
    return backing;
}

std::vector<GpuId> gpusOf(const Leg& leg) {
    if (leg.team != nullptr) {
        return leg.team->members;
    }
    std::vector<GpuId> gpus{leg.transfer.executor};
    for (const GpuId gpu : {leg.transfer.source.gpu, leg.transfer.destination.gpu}) {
        if (gpu != noGpu && std::ranges::count(gpus, gpu) == 0) {
            gpus.push_back(gpu);
        }
    }
    return gpus;
}

}  // namespace nvbandwidth
