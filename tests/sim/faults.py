"""The faults that can be planted in a simulated cluster."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass

FAULT_FIELDS: dict[str, tuple[str, ...]] = {
    "slow-gpu": ("GPU", "FACTOR"),
    "slow-pair": ("GPU", "GPU", "FACTOR"),
    "nvlink-down": ("GPU", "COUNT"),
    "pcie-width": ("GPU", "LANES"),
    "corrupt": ("GPU|host", "GPU|host"),
    "no-imex": (),
    "other-clique": ("NODE",),
    "cgroup": (),
    "no-nvml": (),
    "no-nccl": (),
    "fail": ("RANK", "CALL"),
    "sticky": ("RANK", "CALL"),
    "hang": ("RANK", "CALL"),
    "die": ("RANK", "CALL"),
}
CALL_FAULTS = ("fail", "sticky", "hang", "die")
HOST = -1  # Stands for `host` among a fault's values.


@dataclass(frozen=True)
class Fault:
    name: str
    values: tuple[float, ...] = ()


def fault_usage(name: str) -> str:
    return ":".join((name, *FAULT_FIELDS[name]))


def parse_fault(spec: str, limits: Mapping[str, int]) -> Fault:
    """`limits` has the greatest value of each whole-numbered field that has one."""
    name, *texts = spec.split(":")
    if name not in FAULT_FIELDS:
        raise ValueError(f"--fault {spec}: the faults are {', '.join(FAULT_FIELDS)}")
    fields = FAULT_FIELDS[name]
    if len(texts) != len(fields):
        raise ValueError(f"--fault {spec}: expected {fault_usage(name)}")
    try:
        return Fault(name, tuple(_value(f, text, limits) for f, text in zip(fields, texts, strict=True)))
    except ValueError as error:
        raise ValueError(f"--fault {spec}: {error}") from None


def _value(field: str, text: str, limits: Mapping[str, int]) -> float:
    if field == "FACTOR":
        if not 1e-6 <= float(text) <= 1:
            raise ValueError("FACTOR must be from 0.000001 to 1")
        return float(text)
    if field == "LANES" and text not in ("1", "2", "4", "8", "16"):
        raise ValueError("LANES must be 1, 2, 4, 8 or 16")
    if field == "GPU|host" and text == "host":
        return HOST
    field = field.removesuffix("|host")
    least = 1 if field in ("CALL", "COUNT") else 0
    if not text.isdecimal() or not least <= int(text) <= limits.get(field, sys.maxsize):
        upper = f" to {limits[field]}" if field in limits else ""
        raise ValueError(f"{field} must be a whole number from {least}{upper}")
    return int(text)
