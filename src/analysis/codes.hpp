#pragma once

#include <array>
#include <string_view>

// The codes of the findings that judge() makes. docs/reading-results.md explains each.
namespace nvbandwidth::analysis::code {

inline constexpr const char* slowGpu = "slow-gpu";
inline constexpr const char* slowPair = "slow-pair";
inline constexpr const char* slowNode = "slow-node";
inline constexpr const char* slowCells = "slow-cells";
inline constexpr const char* belowFloor = "below-floor";
inline constexpr const char* floorUnmatched = "floor-unmatched";
inline constexpr const char* belowBaseline = "below-baseline";
inline constexpr const char* baselineUnmatched = "baseline-unmatched";
inline constexpr const char* baselineDiffers = "baseline-differs";
inline constexpr const char* lowShare = "low-share";
inline constexpr const char* soakDip = "soak-dip";
inline constexpr const char* nvlinkDown = "nvlink-down";
inline constexpr const char* fabricDegraded = "fabric-degraded";
inline constexpr const char* pcieDegraded = "pcie-degraded";
inline constexpr const char* linkErrors = "link-errors";
inline constexpr const char* throttled = "throttled";
inline constexpr const char* otherProcess = "other-process";
inline constexpr const char* remoteHostBuffer = "remote-host-buffer";

inline constexpr auto all = std::to_array<std::string_view>(
    {slowGpu, slowPair, slowNode, slowCells, belowFloor, floorUnmatched, belowBaseline, baselineUnmatched,
     baselineDiffers, lowShare, soakDip, nvlinkDown, fabricDegraded, pcieDegraded, linkErrors, throttled,
     otherProcess, remoteHostBuffer});

}  // namespace nvbandwidth::analysis::code
