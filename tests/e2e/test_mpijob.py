"""Launches as a Kubeflow MPIJob does: over real ssh and TCP, into workers that have the image's sshd."""

import os
import shlex
import shutil
import subprocess

import pytest

from e2e.harness import MPI_AS_ROOT, PROGRAM, QUICK, ROOT, SIMULATOR, need, without_leak_check, words

DOCKER = ROOT / "docker"
WORKERS = ["job-worker-0", "job-worker-1"]
DOMAIN = "job.default.svc"
MPIRUN = "mpirun -np 2 -bind-to none -map-by slot -x UCX_TLS=tcp -x OMPI_MCA_btl=self,tcp"

# The launcher's namespaces. They have no way out, and all that is in them ends with their first process.
ISOLATED = words("unshare --net --uts --mount --pid --mount-proc --kill-child")

# Runs in those, and gives each worker its own network and host name. $1 is the folder that `pods` fills.
START_PODS = """
set -eu
job=$1
shift
mount -t tmpfs tmpfs /run
mkdir /run/sshd
for file in hosts passwd shadow ssh/ssh_config; do
    mount --bind "$job/${file##*/}" "/etc/$file"
done
hostname job-launcher
ip link set lo up
ip link add eth0 up type bridge
ip address add 192.0.2.1/24 dev eth0
for n in 0 1; do
    ip netns add worker$n
    ip link add port$n up master eth0 type veth peer name eth0 netns worker$n
    ip -n worker$n address add 192.0.2.1$n/24 dev eth0
    ip -n worker$n link set eth0 up
    ip -n worker$n link set lo up
    ip netns exec worker$n unshare --uts sh "$job/worker-$n" &
done
"$@"
"""


@pytest.fixture(scope="module")
def sshd():
    for program in ("unshare", "ip", "ssh", "ssh-keygen", "mpirun"):
        need(program)
    if os.geteuid() != 0:
        pytest.skip("only root can make network namespaces and run sshd in them")
    trial = "mount -t tmpfs tmpfs /run && ip link add type bridge && ip link add type veth"
    tried = subprocess.run([*ISOLATED, "sh", "-c", trial], capture_output=True, text=True)
    if tried.returncode != 0:
        pytest.skip(f"network namespaces cannot be made here: {tried.stderr.strip()}")
    return shutil.which("sshd") or need("/usr/sbin/sshd")


def write_identity(job):
    """Users, names and keys, as the image, the cluster's DNS and the operator would supply them."""
    (job / "passwd").write_text(f"root:x:0:0::{job}:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n")
    (job / "shadow").write_text("root:*:::::::\n")
    names = [f"192.0.2.1{n} {worker}.{DOMAIN} {worker}\n" for n, worker in enumerate(WORKERS)]
    (job / "hosts").write_text("127.0.0.1 localhost\n192.0.2.1 job-launcher\n" + "".join(names))
    (job / "hostfile").write_text("".join(f"{worker}.{DOMAIN} slots=1\n" for worker in WORKERS))
    shutil.copy(DOCKER / "ssh_config", job)
    keys = job / ".ssh"
    keys.mkdir()
    subprocess.run([*words("ssh-keygen -q -t ecdsa -b 521 -m PEM -N '' -f"), keys / "id_rsa"], check=True)
    shutil.copy(keys / "id_rsa.pub", keys / "authorized_keys")


def simulated_nodes(launch, state):
    """Each worker's variables. The host names are left to the namespaces."""
    run = launch.run([SIMULATOR, *words("--cluster pcie --nodes 2 --gpusPerNode 1 --prepare"), state]).expect(
        0
    )
    for file in state.glob("environment-*"):
        kept = (line for line in file.read_text().splitlines(True) if "NVBANDWIDTH_SIM_HOST" not in line)
        file.write_text("".join(kept))
    return [dict(word.split("=", 1) for word in words(line)) for line in run.stdout.splitlines()]


@pytest.fixture
def pods(sshd, launch, tmp_path):
    """Runs a command in the launcher, through the image's wait-for-workers."""
    write_identity(tmp_path)
    common = {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "TMPDIR": "/run"}
    for n, node in enumerate(simulated_nodes(launch, tmp_path / "state")):
        leaks = {"ASAN_OPTIONS": f"{node['ASAN_OPTIONS']}:{without_leak_check()['ASAN_OPTIONS']}"}
        session = " ".join(f'"{name}={value}"' for name, value in (common | node | leaks).items())
        server = [sshd, "-De", "-f", DOCKER / "sshd_config", "-o", f"SetEnv {session}"]
        log = shlex.quote(str(tmp_path / f"sshd-{n}.log"))
        script = f"hostname {WORKERS[n]}\nexec {shlex.join(words(server))} 2>{log}\n"
        (tmp_path / f"worker-{n}").write_text(script)
    operator = {
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_orte_default_hostfile": str(tmp_path / "hostfile"),
        "PRTE_MCA_prte_default_hostfile": str(tmp_path / "hostfile"),  # The same for Open MPI 5.
    }

    def run(command, patience=20):
        start = [*ISOLATED, "sh", "-c", START_PODS, "sh", tmp_path]
        wait = [DOCKER / "wait-for-workers", tmp_path / "hostfile"]
        variables = common | operator | MPI_AS_ROOT | {"WORKER_WAIT_SECONDS": str(patience)}
        return launch.run([*start, *wait, *words(command)], variables)

    return run


def test_two_workers_without_nvlink_measure_the_network(launch, pods, tmp_path):
    # Open MPI 5 would take the "none" after a single dash for the program.
    is_version_4 = ") 4." in launch.run("mpirun --version").stdout
    mpirun = MPIRUN if is_version_4 else MPIRUN.replace("-bind-to none -map", "--bind-to none --map")
    result = shlex.quote(str(tmp_path / "result.json"))
    run = pods(f"{mpirun} nvbandwidth -p multinode {QUICK} -o {result}").expect(0)

    for rank, worker in enumerate(WORKERS):
        assert f"Process {rank} ({worker}): device 0:" in run.stdout
        assert "Accepted publickey for root" in (tmp_path / f"sshd-{rank}.log").read_text()
    assert "SUM multinode_device_to_device_mpi " in run.stdout
    assert not (tmp_path / "state" / "violated").exists()

    shutil.copy(tmp_path / "result.json", run.folder / "run.json")
    assert run.report["simulated"]
    assert run.testcase("multinode_device_to_device_memcpy_read_ce")["status"] == "Waived"
    for name in ("multinode_device_to_device_mpi", "multinode_host_to_host_mpi", "multinode_latency_mpi"):
        (_, there), (back, _) = run.testcase(name)["bandwidth_matrix"]
        assert run.testcase(name)["status"] == "Passed"
        assert "N/A" not in (there, back)


def test_a_worker_that_never_answers_is_named_and_nothing_starts(pods, tmp_path):
    (tmp_path / "worker-0").write_text("")

    run = pods("echo started", patience=0).expect(1)

    assert f"ERROR: cannot reach the worker {WORKERS[0]}.{DOMAIN}: " in run.stderr
    assert "started" not in run.stdout
