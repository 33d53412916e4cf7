#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "nvbandwidth/model/topology.hpp"

// Questions about a job, and fixes, that the route findings and --doctor have in common.
namespace nvbandwidth::doctor {

inline constexpr std::string_view imexChannelFix =
    "give every rank read and write access to /dev/nvidia-caps-imex-channels/channel0 (to create it: mknod "
    "with "
    "the major number in /proc/devices, or load the driver with NVreg_CreateImexChannel0=1) and run "
    "nvidia-imex on "
    "every host; on Kubernetes claim a ComputeDomain, in a container set NVIDIA_IMEX_CHANNELS=0, in Slurm "
    "use "
    "SwitchType=switch/nvidia_imex";
inline constexpr std::string_view slurmBindingFix =
    "launch with srun --gres-flags=allow-task-sharing (Slurm 23.11.4 or later; otherwise use --gpus-per-node "
    "with "
    "--gpu-bind=none)";
inline constexpr std::string_view exclusiveModeFix =
    "run one rank for each GPU with no other job on it, or run nvidia-smi -c DEFAULT as root";
inline constexpr std::string_view fabricManagerFix =
    "start the nvidia-fabricmanager that matches the driver, and wait until nvidia-smi -q shows the fabric "
    "state "
    "Completed";

// Whether it is a kind of GPU that is built into NVLink fabrics. IMEX is never mentioned for the others.
bool builtForFabric(const Gpu& gpu);

// Whether the rank that owns `viewer` can see `other` among its GPUs.
bool sees(const Gpu& viewer, const Gpu& other);

// It cannot be used because another process holds it in exclusive compute mode.
bool lockedOut(const Gpu& gpu);

// Its driver is known to be older than 550, the first with fabric handles.
bool driverTooOldForFabric(const Process& process);

const PciPlacement* placementOf(const Topology& topology, GpuId gpu);

// The ranks' GPUs, machine by machine.
std::vector<std::vector<GpuId>> ranksByMachine(const Topology& topology);

// The ranks that cannot see the GPU of some other rank on their machine.
std::vector<GpuId> ranksWithHiddenPeers(const Topology& topology);

// How a NIC reaches this GPU's memory: "nvidia-peermem", "dma-buf", or "" for neither. Empty when unknown.
std::optional<std::string_view> gpuDirectMechanism(const Topology& topology, GpuId gpu);

}  // namespace nvbandwidth::doctor
