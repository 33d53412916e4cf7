"""The simulated hardware: what it is, and how fast data moves on it.

Every number of the simulator stands here. The launcher hands them to the simulated driver, and tests
use `Cluster.rates` and `Cluster.latency` to predict what the program must report.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .faults import Fault, parse_fault


@dataclass(frozen=True)
class Kind:
    """Rates are in GB/s for one direction, and latencies in nanoseconds."""

    name: str
    compute_capability: int
    memory_gib: int
    memory_clock_khz: int
    memory_bus_bits: int
    memory_rate: float
    host_rate: float
    host_latency: float
    pcie_generation: int
    network_rate: float
    peer_latency: float = 0
    nvlink_rate: float = 0  # Of all links together. It implies an NVSwitch, and so multicast.
    nvlink_nominal_mbps: int = 0  # Of one link.
    c2c_links: int = 0
    root_complex_rate: float = 0  # Shared by a node's peer traffic over PCIe.
    fabric: bool = False


# fmt: off
KINDS = {
    "gb200": Kind("GB200", 100, 186, 3996000, 8192, 7900, 208, 650, 5, 46, peer_latency=950,
                  nvlink_rate=820, nvlink_nominal_mbps=50000, c2c_links=5, fabric=True),
    "hgx-h100": Kind("H100 80GB HBM3", 90, 80, 2619000, 5120, 3269, 55.4, 1250, 5, 45, peer_latency=826,
                     nvlink_rate=398, nvlink_nominal_mbps=25000),
    "pcie-p2p": Kind("A100 80GB PCIe", 80, 80, 1512000, 5120, 1850, 26.2, 1100, 4, 11, peer_latency=1600,
                     root_complex_rate=42),
    "pcie": Kind("GeForce RTX 4090", 89, 24, 10501000, 384, 965, 25.6, 1000, 4, 1.1),
}

# What each engine gets of a link's rate. "fill" only writes and "check" only reads.
ENGINE_FACTORS = {
    "local": {"ce": 0.92, "sm": 0.935, "tma": 0.91, "two_way": 0.925, "fill": 1.0, "check": 0.975,
              "multicast_store": 0.90, "multicast_add": 0.45, "multicast_load_sum": 0.89, "nccl": 0.80},
    "peer": {"ce": 1.0, "sm": 0.96, "tma": 0.95, "two_way": 0.93, "fill": 0.97, "check": 0.94,
             "multicast_store": 0.92, "multicast_add": 0.90, "multicast_load_sum": 0.88, "nccl": 0.86},
    "host": {"ce": 1.0, "sm": 0.965, "tma": 0.955, "two_way": 0.85, "fill": 0.97, "check": 0.94,
             "multicast_store": 0.92, "multicast_add": 0.45, "multicast_load_sum": 0.88, "nccl": 0.86},
}
# fmt: on
BEST_SHAPE = {"local": "plain", "peer": "wide", "host": "resident"}
OTHER_SHAPE_FACTOR = 0.9
READ_FACTOR = 0.993  # When the executor pulls the data over a link.

# The steps differ by more than 1e-5, and over a period they add up to less than 0.3%.
SOURCE_STEP = 2.4e-5
DESTINATION_STEP = 1.1e-5
STEP_PERIOD = 80

LOCAL_LATENCY = 420.0
TMA_LATENCY_FACTOR = 1.15
LOADED_LATENCY_FACTOR = 1.25
ALL_REDUCE_FACTOR = 0.97

NVLINKS = 18
C2C_NOMINAL_MBPS = 44712
PCIE_LANES = 16
SM_COUNT = 8
CACHE_BYTES = 256 * 1024
CORRUPT_OFFSET = 4100
MAX_GPUS = 256


@dataclass(frozen=True)
class Host:
    """Host memory near a GPU. Within the executor's node, it does not matter which."""

    near: int


@dataclass(frozen=True)
class Group:
    """A multicast group."""

    members: tuple[int, ...]


# A number is that GPU's memory. None is the missing end of "fill" and "check".
Endpoint = int | Host | Group | None
Resource = tuple[str, int]


@dataclass(frozen=True)
class Flow:
    """The traffic of one stream.

    `engine` is a key of ENGINE_FACTORS, or "sm_plain", "sm_wide" or "sm_resident"; "sm" is the best of
    those. The rate of "two_way" is that of each direction, whichever end is called the source.
    """

    source: Endpoint
    destination: Endpoint
    executor: int
    engine: str = "ce"


@dataclass
class _Path:
    """The resources that a flow uses, and the least factor that a fault puts on its hops."""

    resources: list[Resource]
    fault_factor: float = 1.0


def engine_factors(link: str) -> dict[str, float]:
    factors = dict(ENGINE_FACTORS[link])
    for shape in BEST_SHAPE.values():
        factors[f"sm_{shape}"] = factors["sm"] * (1 if shape == BEST_SHAPE[link] else OTHER_SHAPE_FACTOR)
    return factors


class Cluster:
    """GPUs are numbered across the job. `faults` are written as for --fault."""

    def __init__(self, kind: str, nodes: int = 1, gpus_per_node: int = 1, faults: Iterable[str] = ()) -> None:
        self.kind = KINDS[kind]
        self.nodes = nodes
        self.gpus_per_node = gpus_per_node
        self.gpus = nodes * gpus_per_node
        limits = {"GPU": self.gpus - 1, "NODE": nodes - 1, "COUNT": NVLINKS - 1}
        self.faults = [parse_fault(spec, limits) for spec in faults]
        if self.faults_named("nvlink-down") and not self.kind.nvlink_rate:
            raise ValueError(f"--fault nvlink-down needs NVLink, which {kind} lacks")

    def faults_named(self, name: str) -> list[Fault]:
        return [fault for fault in self.faults if fault.name == name]

    def node(self, gpu: int) -> int:
        return gpu // self.gpus_per_node

    def clique(self, gpu: int) -> int:
        return 2 if Fault("other-clique", (self.node(gpu),)) in self.faults else 1

    def links_down(self, gpu: int) -> int:
        return self._setting("nvlink-down", gpu, 0)

    def pcie_width(self, gpu: int) -> int:
        return self._setting("pcie-width", gpu, PCIE_LANES)

    def linked(self, first: int, second: int) -> bool:
        """Whether the hardware lets one GPU address the other's memory."""
        if self.node(first) != self.node(second):
            return self.kind.fabric and self.clique(first) == self.clique(second)
        return first == second or bool(self.kind.nvlink_rate or self.kind.root_complex_rate)

    def capacity(self, resource: Resource) -> float:
        name, index = resource
        if name in ("nvlink_out", "nvlink_in"):
            return self.kind.nvlink_rate * (NVLINKS - self.links_down(index)) / NVLINKS
        if name in ("host_out", "host_in"):
            return self.kind.host_rate * (1 if self.kind.c2c_links else self.pcie_width(index) / PCIE_LANES)
        return self.kind.memory_rate if name == "memory" else self.kind.root_complex_rate

    def rates(self, flows: Sequence[Flow]) -> list[float]:
        """GB/s of each flow, when all start together. Ranks that share a GPU take turns: ask for each."""
        paths = [self._path(flow) for flow in flows]
        uses = Counter(resource for path in paths for resource in path.resources)
        return [
            min(self.capacity(resource) / uses[resource] for resource in path.resources)
            * path.fault_factor
            * self._factor(flow)
            for flow, path in zip(flows, paths, strict=True)
        ]

    def rate(self, flow: Flow) -> float:
        return self.rates([flow])[0]

    def latency(
        self, executor: int, memory: int | Host, engine: str = "sm", load: Sequence[Flow] = ()
    ) -> float:
        """Nanoseconds for each hop of a chase ("sm" or "tma"), while the flows of `load` run."""
        chase = Flow(memory, None, executor)
        bases = {"local": LOCAL_LATENCY, "peer": self.kind.peer_latency, "host": self.kind.host_latency}
        latency = bases[self._link(chase)] / self._steps(self._index(memory, executor), executor)
        if isinstance(memory, Host) and self.node(memory.near) != self.node(executor):
            latency += self.kind.peer_latency
        busy = {resource for flow in load for resource in self._path(flow).resources}
        if busy.intersection(self._path(Flow(memory, memory, executor)).resources):
            latency *= LOADED_LATENCY_FACTOR
        return latency * (TMA_LATENCY_FACTOR if engine == "tma" else 1)

    def nccl_rate(self, source: int, destination: int) -> float:
        """GB/s of ncclSend and ncclRecv, which do not contend with other flows."""
        if self.linked(source, destination):
            return self.rate(Flow(source, destination, source, "nccl"))
        return self.kind.network_rate * self._steps(source, destination)

    def all_reduce_bus_rate(self, gpus: Sequence[int]) -> float:
        """Bus bandwidth in GB/s, given the GPU of each rank of the communicator."""
        ring = zip(gpus, [*gpus[1:], gpus[0]], strict=True)
        return ALL_REDUCE_FACTOR * min(self.nccl_rate(source, destination) for source, destination in ring)

    def _setting(self, name: str, gpu: int, default: int) -> int:
        values = [int(fault.values[1]) for fault in self.faults_named(name) if fault.values[0] == gpu]
        return values[-1] if values else default

    def slowdown(self, source: int, destination: int) -> float:
        """The factor that faults put on data flowing from one GPU to another."""
        factor = 1.0
        for fault in self.faults:
            slow_gpu = fault.name == "slow-gpu" and fault.values[0] in (source, destination)
            if slow_gpu or (fault.name == "slow-pair" and fault.values[:2] == (source, destination)):
                factor *= fault.values[-1]
        return factor if source != destination else 1.0

    def _path(self, flow: Flow) -> _Path:
        path = _Path([])
        for _ in range(2 if flow.engine == "two_way" else 1):
            self._add_leg(path, flow.executor, flow.source, outward=False)
            self._add_leg(path, flow.executor, flow.destination, outward=True)
            flow = Flow(flow.destination, flow.source, flow.executor)
        return path

    def _add_leg(self, path: _Path, executor: int, far: Endpoint, outward: bool) -> None:
        """Data is read into the executor, and written out of it."""
        near_side, far_side = ("out", "in") if outward else ("in", "out")
        peers: Sequence[int] = ()
        if isinstance(far, Group):
            peers = far.members
        elif isinstance(far, Host):
            remote = self.node(far.near) != self.node(executor)
            path.resources.append((f"host_{near_side}", far.near if remote else executor))
            peers = [far.near] if remote else []
        elif far is not None:
            path.resources.append(("memory", far))
            peers = [far] if far != executor else []
        if not peers:
            return
        link = "nvlink" if self.kind.nvlink_rate else "host"
        path.resources.append((f"{link}_{near_side}", executor))
        for peer in peers:
            path.resources.append((f"{link}_{far_side}", peer))
            factor = self.slowdown(executor, peer) if outward else self.slowdown(peer, executor)
            path.fault_factor = min(path.fault_factor, factor)
        if self.kind.root_complex_rate:
            path.resources.append(("root_complex", self.node(executor)))

    def _factor(self, flow: Flow) -> float:
        source, destination = flow.source, flow.destination
        if flow.engine == "two_way" and destination == flow.executor:
            source, destination = destination, source
        steps = self._steps(self._index(source, flow.executor), self._index(destination, flow.executor))
        side = 1 if source in (None, flow.executor) else READ_FACTOR
        return steps * side * engine_factors(self._link(flow))[flow.engine]

    def _index(self, endpoint: Endpoint, executor: int) -> int:
        if isinstance(endpoint, Host) and self.node(endpoint.near) != self.node(executor):
            return endpoint.near
        return endpoint if isinstance(endpoint, int) else 0

    @staticmethod
    def _steps(source: int, destination: int) -> float:
        return (1 - SOURCE_STEP * (source % STEP_PERIOD)) * (
            1 - DESTINATION_STEP * (destination % STEP_PERIOD)
        )

    @staticmethod
    def _link(flow: Flow) -> str:
        ends = (flow.source, flow.destination)
        if any(isinstance(end, Host) for end in ends):
            return "host"
        return "local" if all(end in (None, flow.executor) for end in ends) else "peer"
