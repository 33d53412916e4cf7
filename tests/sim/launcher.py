"""nvbandwidth-sim: runs the real program, under the real mpirun, on a simulated cluster."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from . import model, state
from .faults import CALL_FAULTS, FAULT_FIELDS, fault_usage

EXIT_USAGE = 2
EXIT_VIOLATION = 70
MAX_RANKS = 512
PR_SET_CHILD_SUBREAPER = 36
FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# Shared memory is called vader in Open MPI 4, and Open MPI 5 still takes that name.
MPIRUN_FLAGS = "--oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl self,vader"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_USAGE, f"{self.prog}: {message}\n")


def ranged(convert: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if least <= (value := convert(text)) <= most:
                return value
        kind = "whole number" if convert is int else "number"
        raise argparse.ArgumentTypeError(f"expected a {kind} from {least} to {most}, not {text!r}")

    return parse


def make_parser() -> Parser:
    parser = Parser(
        prog="nvbandwidth-sim",
        usage="%(prog)s [OPTIONS] -- [ARGUMENTS OF nvbandwidth]",
        description="Runs nvbandwidth on a simulated cluster. Its figures are not measurements.",
        epilog="faults: " + ", ".join(map(fault_usage, FAULT_FIELDS)),
        allow_abbrev=False,
    )
    add = parser.add_argument
    count = ranged(int, 1, model.MAX_GPUS)
    add("--cluster", choices=model.KINDS, default="gb200", help="the hardware (gb200)")
    add("--nodes", type=count, default=1, metavar="N", help="hosts (1)")
    add("--gpusPerNode", type=count, default=4, metavar="G", help="GPUs in each host (4)")
    add("--single", action="store_true", help="one process that sees the first node's GPUs, and no mpirun")
    add("--ranksPerGpu", type=count, default=1, metavar="K", help="ranks that share each GPU (1)")
    add("--visible", choices=("all", "own", "own-uuid"), default="all", help="each rank's GPUs (all)")
    add("--fault", action="append", default=[], metavar="SPEC", help="plant a fault; may be repeated")
    add("--gpuMemory", type=ranged(float, 0.001, 4096), metavar="GIB", help="memory of each GPU")
    add("--driverVersion", type=ranged(int, 1000, 99999), default=13000, metavar="N", help="CUDA's (13000)")
    add("--noise", type=ranged(float, 0, 0.9), default=0, metavar="FRACTION", help="scatter of samples (0)")
    add("--seed", type=ranged(int, 0, 2**32), default=1, metavar="N", help="of the noise (1)")
    add("--launchOverhead", type=ranged(float, 0, 10**6), default=0, metavar="MICROSECONDS", help="per copy")
    add("--stats", type=Path, metavar="FILE", help="write driver calls, peak memory and flows as JSON")
    add("--program", default=str(state.LIBRARIES.parent / "nvbandwidth"), metavar="PATH", help="what to run")
    add("--mpirun", default="mpirun", metavar="PATH", help="the MPI launcher")
    add("--mpirunArgs", type=shlex.split, default=[], metavar="ARGS", help="as in --mpirunArgs='-x NAME'")
    add("--prepare", type=Path, metavar="FOLDER", help="only set up FOLDER and print each node's environment")
    return parser


def make_job(options: argparse.Namespace) -> state.Job:
    gpus = options.nodes * options.gpusPerNode
    if gpus > model.MAX_GPUS or gpus * options.ranksPerGpu > MAX_RANKS:
        raise ValueError(f"a cluster has at most {model.MAX_GPUS} GPUs and {MAX_RANKS} ranks")
    if options.single and options.ranksPerGpu > 1:
        raise ValueError("--single starts one process, so it cannot go with --ranksPerGpu")
    job = state.Job(
        cluster=model.Cluster(options.cluster, options.nodes, options.gpusPerNode, options.fault),
        single=options.single,
        ranks_per_gpu=options.ranksPerGpu,
        visible=options.visible,
        gpu_memory_gib=options.gpuMemory,
        driver_version=options.driverVersion,
        noise=options.noise,
        seed=options.seed,
        launch_overhead_microseconds=options.launchOverhead,
        keep_stats=options.stats is not None,
    )
    for fault in job.cluster.faults:
        if fault.name in CALL_FAULTS and fault.values[0] >= job.ranks:
            raise ValueError(f"--fault {fault.name}: RANK must be a whole number from 0 to {job.ranks - 1}")
    return job


def find_program(flag: str, name: str) -> str:
    if found := shutil.which(name):
        return found
    raise ValueError(f"cannot run {name}; build or install it, or give {flag}")


def prepare_only(job: state.Job, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise ValueError(f"--prepare needs an empty folder, and {folder} is not")
    state.prepare(job, folder)
    for node in range(job.cluster.nodes):
        variables = state.environment(job, folder) | {"NVBANDWIDTH_SIM_NODE": str(node)}
        print(shlex.join(f"{name}={value}" for name, value in variables.items()))


def scratch_parent() -> str | None:
    """GPU memory lives in files, so prefer a memory file system, unless it is a container's small one."""
    shm = "/dev/shm"
    return shm if os.access(shm, os.W_OK) and shutil.disk_usage(shm).free > 4 * 2**30 else None


def end_orphans() -> None:
    """Ends the ranks that outlived mpirun, which have become this process's children."""
    with contextlib.suppress(OSError):
        children = Path(f"/proc/self/task/{os.getpid()}/children")
        while pids := [int(pid) for pid in children.read_text().split()]:
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def on_signals(handle: Callable[[int], object]) -> None:
    for number in FORWARDED_SIGNALS:
        signal.signal(number, lambda received, _: handle(received))


def supervise(command: Sequence[str], variables: dict[str, str]) -> int:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    early: list[int] = []
    on_signals(early.append)
    # In a session of its own, the job gets a terminal's Ctrl-C once, from here.
    with subprocess.Popen(command, env=os.environ | variables, start_new_session=True) as child:
        on_signals(child.send_signal)
        for number in early:
            child.send_signal(number)
        status = child.wait()
    end_orphans()
    return status if status >= 0 else 128 - status


def run(job: state.Job, options: argparse.Namespace, arguments: Sequence[str]) -> int:
    command = [find_program("--program", options.program), *arguments]
    mpirun = None if job.single else find_program("--mpirun", options.mpirun)
    if options.stats:
        options.stats.write_text("")  # A bad path should stop the job before it starts.
    on_signals(lambda number: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="nvbandwidth-sim-", dir=scratch_parent()) as name:
        folder = Path(name)
        state.prepare(job, folder)
        variables = state.environment(job, folder)
        if mpirun:
            exports = [word for key, value in variables.items() for word in ("-x", f"{key}={value}")]
            flags = [*MPIRUN_FLAGS.split(), *exports, *options.mpirunArgs]
            command = [mpirun, "-n", str(job.ranks), *flags, *command]
            variables = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
            # Open MPI leaves its files behind when a job is killed.
            for parameter in ("OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base"):
                variables[parameter] = name
            for transport in ("vader", "sm"):
                variables[f"OMPI_MCA_btl_{transport}_backing_directory"] = name
        status = supervise(command, variables)
        if options.stats:
            options.stats.write_text(json.dumps(state.statistics(folder)) + "\n")
        return EXIT_VIOLATION if state.violated(folder) else status


def main(words: Sequence[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    parser = make_parser()
    options, unknown = parser.parse_known_args(words[:split])
    if unknown:
        parser.error(f"unknown argument {unknown[0]}; those for nvbandwidth go after --")
    try:
        job = make_job(options)
        if options.prepare:
            prepare_only(job, options.prepare.resolve())
            return 0
        return run(job, options, words[split + 1 :])
    except (ValueError, OSError) as error:
        parser.error(str(error))
