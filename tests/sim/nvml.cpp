// The simulated libnvidia-ml.so.1. A device's handle is its GPU's number, plus one.
#include <nvml.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <optional>

#include "cluster.hpp"

using namespace nvbandwidth::sim;

namespace {

struct Library {
    const Cluster cluster;
    std::atomic<int> users = 0;
};

Library& library() {
    static Library* const instance =
        new Library;  // Never destroyed, since any thread may call until the end.
    return *instance;
}

template <class Query>
nvmlReturn_t ask(nvmlDevice_t device, Query query) {
    const auto gpu = std::bit_cast<std::intptr_t>(device) - 1;
    if (library().users == 0) {
        return NVML_ERROR_UNINITIALIZED;
    }
    if (gpu < 0 || gpu >= library().cluster.gpus) {
        return NVML_ERROR_INVALID_ARGUMENT;
    }
    return query(library().cluster, static_cast<int>(gpu));
}

template <class Value>
nvmlReturn_t answer(nvmlDevice_t device, Value* result, Value value) {
    return ask(device, [&](const Cluster&, int) {
        *result = value;
        return NVML_SUCCESS;
    });
}

unsigned setting(const char* name) {
    return library().cluster.whole(name);
}

// The links that are down are the last ones.
bool isUp(const Cluster& cluster, int gpu, unsigned link) {
    return link < setting("nvlinks") - cluster.whole("links_down", gpu);
}

nvmlReturn_t checkLink(const Cluster& cluster, unsigned link) {
    if (!cluster.has("nvlink_rate")) {
        return NVML_ERROR_NOT_SUPPORTED;
    }
    return link < setting("nvlinks") ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

std::optional<unsigned> fieldOf(const Cluster& cluster, int gpu, unsigned field, unsigned link) {
    const auto where = [](bool supported, unsigned value) {
        return supported ? std::optional(value) : std::nullopt;
    };
    const bool nvlink = checkLink(cluster, link) == NVML_SUCCESS;
    const bool c2c = link < setting("c2c_links");
    const bool blackwell = setting("compute_capability") >= 100;
    switch (field) {
        case NVML_FI_DEV_NVLINK_LINK_COUNT:
            return where(nvlink, setting("nvlinks"));
        case NVML_FI_DEV_NVLINK_GET_STATE:
            return where(nvlink, isUp(cluster, gpu, link) ? 1 : 0);
        case NVML_FI_DEV_NVLINK_GET_SPEED:
        case NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON:  // The signalling rate, a sixteenth above the nominal one.
            return where(nvlink, setting("nvlink_nominal_mbps") * 17 / 16);
        case NVML_FI_DEV_C2C_LINK_COUNT:
            return where(c2c, setting("c2c_links"));
        case NVML_FI_DEV_C2C_LINK_GET_STATUS:
            return where(c2c, 1);
        case NVML_FI_DEV_C2C_LINK_GET_MAX_BW:
            return where(c2c, setting("c2c_nominal_mbps"));
        case NVML_FI_DEV_PCIE_REPLAY_COUNTER:
        case NVML_FI_DEV_PCIE_COUNT_CORRECTABLE_ERRORS:
        case NVML_FI_DEV_PCIE_COUNT_NON_FATAL_ERROR:
        case NVML_FI_DEV_PCIE_COUNT_FATAL_ERROR:
            return 0;
        case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY:
        case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY:
        case NVML_FI_DEV_NVLINK_ERROR_DL_CRC:
            return where(nvlink && !blackwell, 0);
        default:  // Blackwell's NVLink error counters, and C2C's, which CUDA 12.3 has no names for.
            return where((nvlink && blackwell && field >= 208 && field <= 221) ||
                             (c2c && field >= 231 && field <= 233),
                         0);
    }
}

// An HGX board has a fabric too, whose cluster UUID is all zeros.
template <class Info>
nvmlReturn_t describeFabric(nvmlDevice_t device, Info* info) {
    return ask(device, [&](const Cluster& cluster, int gpu) {
        std::ranges::fill(info->clusterUuid, cluster.has("fabric") ? 0x51 : 0);
        info->cliqueId = cluster.has("fabric") ? cluster.whole("clique", gpu) : 0;
        info->status = NVML_SUCCESS;
        info->state = cluster.has("nvlink_rate") ? NVML_GPU_FABRIC_STATE_COMPLETED
                                                 : NVML_GPU_FABRIC_STATE_NOT_SUPPORTED;
        return NVML_SUCCESS;
    });
}

}  // namespace

nvmlReturn_t nvmlInit() {
    ++library().users;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
    if (library().users == 0) {
        return NVML_ERROR_UNINITIALIZED;
    }
    --library().users;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
    const int needed =
        std::snprintf(version, length, "%s", setting("driver_version") >= 13000 ? "580.0.0" : "550.0.0");
    return static_cast<unsigned>(needed) < length ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlSystemGetConfComputeState(nvmlConfComputeSystemState_t* state) {
    *state = {};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
    if (library().users == 0) {
        return NVML_ERROR_UNINITIALIZED;
    }
    for (const int gpu : library().cluster.permittedGpus()) {
        if (library().cluster.uuids[gpu] == uuid) {
            *device = std::bit_cast<nvmlDevice_t>(std::intptr_t{gpu} + 1);
            return NVML_SUCCESS;
        }
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
    *pending = NVML_DEVICE_MIG_DISABLE;
    return answer(device, current, *pending);
}

nvmlReturn_t nvmlDeviceGetVirtualizationMode(nvmlDevice_t device, nvmlGpuVirtualizationMode_t* mode) {
    return answer(device, mode, NVML_GPU_VIRTUALIZATION_MODE_NONE);
}

nvmlReturn_t nvmlDeviceGetBAR1MemoryInfo(nvmlDevice_t device, nvmlBAR1Memory_t* bar1) {
    const auto bytes = std::bit_ceil(static_cast<std::uint64_t>(library().cluster.number("memory_bytes")));
    return answer(device, bar1, nvmlBAR1Memory_t{bytes, bytes, 0});
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
    return answer(device, generation, setting("pcie_generation"));
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
    return nvmlDeviceGetMaxPcieLinkGeneration(device, generation);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
    return answer(device, width, setting("pcie_lanes"));
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
    return ask(device, [&](const Cluster& cluster, int gpu) {
        *width = cluster.whole("pcie_width", gpu);
        return NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
    return answer(device, reasons, 0ULL);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* count,
                                                  nvmlProcessInfo_t* infos) {
    return ask(device, [&](const Cluster&, int) {
        const unsigned room = *count;
        *count = setting("ranks_per_gpu");
        if (room < *count) {
            return NVML_ERROR_INSUFFICIENT_SIZE;
        }
        std::fill_n(infos, *count, nvmlProcessInfo_t{});
        return NVML_SUCCESS;
    });
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* active) {
    return ask(device, [&](const Cluster& cluster, int gpu) {
        *active = isUp(cluster, gpu, link) ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
        return checkLink(cluster, link);
    });
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                 nvmlIntNvLinkDeviceType_t* type) {
    return ask(device, [&](const Cluster& cluster, int) {
        *type = NVML_NVLINK_DEVICE_TYPE_SWITCH;
        return checkLink(cluster, link);
    });
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* values) {
    return ask(device, [&](const Cluster& cluster, int gpu) {
        std::for_each_n(values, count, [&](nvmlFieldValue_t& field) {
            const std::optional<unsigned> value = fieldOf(cluster, gpu, field.fieldId, field.scopeId);
            field.nvmlReturn = value ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
            field.valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
            field.value.uiVal = value.value_or(0);
        });
        return NVML_SUCCESS;
    });
}

#ifdef nvmlGpuFabricInfo_v2
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* info) {
    if (info->version != nvmlGpuFabricInfo_v2) {
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    }
    info->healthMask = 0xAA;  // Every two-bit field says "fine".
    return describeFabric(device, info);
}
#else
nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t* info) {
    return describeFabric(device, info);
}
#endif
