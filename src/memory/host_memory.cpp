#include "nvbandwidth/memory/host_memory.hpp"

#include <numa.h>
#include <numaif.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <memory>
#include <system_error>

#include "nvbandwidth/model/settings.hpp"

namespace nvbandwidth {
namespace {

constexpr std::uint64_t hugePageBytes = 2 * mebibyte;

using Bitmask = std::unique_ptr<bitmask, decltype(&numa_bitmask_free)>;

bool isNumaNode(int node) {
    return node >= 0 && numa_max_node() >= node;
}

std::optional<cpu_set_t> cpusOf(int node) {
    if (!isNumaNode(node)) {
        return std::nullopt;
    }
    // libnuma fills its tables on first use, without a lock.
    static std::mutex tables;
    const std::lock_guard lock(tables);
    const Bitmask mask(numa_allocate_cpumask(), numa_bitmask_free);
    if (numa_node_to_cpus(node, mask.get()) != 0) {
        return std::nullopt;
    }
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (numa_bitmask_isbitset(mask.get(), cpu) != 0) {
            CPU_SET(cpu, &cpus);
        }
    }
    return cpus;
}

void preferNode(void* start, std::uint64_t bytes, int node) {
    if (isNumaNode(node)) {
        const Bitmask mask(numa_allocate_nodemask(), numa_bitmask_free);
        numa_bitmask_setbit(mask.get(), node);
        mbind(start, bytes, MPOL_PREFERRED, mask->maskp, mask->size + 1, 0);
    }
}

// Clearing pages is most of the cost of pinning, so several threads share it. They run on the node,
// which places the pages there even in a container that forbids mbind.
void touchPages(std::byte* start, std::uint64_t bytes, int node) {
    constexpr std::uint64_t mostThreads = 8;
    constexpr std::uint64_t smallPageBytes = 4 * kibibyte;
    const std::uint64_t share = std::max(roundUp(bytes / mostThreads, hugePageBytes), 8 * hugePageBytes);
    const std::optional<cpu_set_t> cpus = cpusOf(node);
    std::vector<std::future<void>> threads;
    for (std::uint64_t first = 0; first < bytes; first += share) {
        threads.push_back(std::async(std::launch::async, [=] {
            if (cpus) {
                sched_setaffinity(0, sizeof *cpus, &*cpus);
            }
            for (std::uint64_t offset = first; offset < std::min(first + share, bytes);
                 offset += smallPageBytes) {
                *static_cast<volatile std::byte*>(start + offset) = std::byte{0};
            }
        }));
    }
}

}  // namespace

Mapping allocatePageable(std::uint64_t bytes, int numaNode) {
    Mapping memory{.bytes = roundUp(bytes, hugePageBytes)};
    const std::uint64_t reserved = memory.bytes + hugePageBytes;
    void* region = mmap(nullptr, reserved, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) {
        throw std::system_error(errno, std::generic_category(), "cannot allocate host memory");
    }
    memory.cleanup.add([region, reserved] { munmap(region, reserved); });
    memory.address = roundUp(reinterpret_cast<std::uintptr_t>(region), hugePageBytes);
    memory.host = reinterpret_cast<void*>(memory.address);
    // Huge pages pin in half the time, and copy at the same rate.
    madvise(memory.host, memory.bytes, MADV_HUGEPAGE);
    preferNode(memory.host, memory.bytes, numaNode);
    touchPages(static_cast<std::byte*>(memory.host), memory.bytes, numaNode);
    return memory;
}

Mapping allocatePinned(const Device& device, std::uint64_t bytes, int numaNode) {
    const Driver& cuda = device.driver();
    if (Mapping memory = allocatePageable(bytes, numaNode);
        cuda.cuMemHostRegister.attempt(memory.host, memory.bytes,
                                       CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP) ==
        CUDA_SUCCESS) {
        device.onRelease(memory.cleanup, [host = memory.host](const Driver& driver) {
            driver.cuMemHostUnregister.attempt(host);
        });
        cuda.cuMemHostGetDevicePointer(&memory.address, memory.host, 0);
        return memory;
    }
    // Confidential computing and some embedded systems pin only what the driver allocates itself.
    Mapping memory{.bytes = bytes};
    cuda.cuMemHostAlloc(&memory.host, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    device.onRelease(memory.cleanup,
                     [host = memory.host](const Driver& driver) { driver.cuMemFreeHost.attempt(host); });
    cuda.cuMemHostGetDevicePointer(&memory.address, memory.host, 0);
    return memory;
}

std::optional<int> numaNodeOf(const Mapping& mapping) {
    int node = -1;
    if (mapping.host == nullptr ||
        get_mempolicy(&node, nullptr, 0, static_cast<std::byte*>(mapping.host) + mapping.bytes / 2,
                      MPOL_F_NODE | MPOL_F_ADDR) != 0) {
        return std::nullopt;
    }
    return node;
}

std::vector<int> allowedNumaNodes() {
    std::vector<int> nodes;
    for (int node = 0; node <= numa_max_node(); ++node) {
        // Nodes without CPUs are left out: on Grace they are the GPUs' own memory.
        const auto cpus = cpusOf(node);
        if (numa_bitmask_isbitset(numa_all_nodes_ptr, node) != 0 && cpus && CPU_COUNT(&*cpus) > 0) {
            nodes.push_back(node);
        }
    }
    return nodes;
}

void moveThreadNear(int numaNode) {
    cpu_set_t allowed;
    if (const auto near = cpusOf(numaNode); near && sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        CPU_AND(&allowed, &allowed, &*near);
        if (CPU_COUNT(&allowed) > 0) {
            sched_setaffinity(0, sizeof allowed, &allowed);
        }
    }
}

}  // namespace nvbandwidth
