"""A rack of 72 GPUs. Each of these runs takes every core for some seconds, so there are few."""

import pytest
from sim.state import gpu_uuid

from .harness import NO_GRACE, QUICK
from .jobs import WRITE_CE, Job, assert_predicted, measured

pytestmark = pytest.mark.alone


def rack(*faults):
    return Job(nodes=18, per_node=4, faults=faults)


def check(launch, job, more=""):
    run = launch.simulate(job, f"{QUICK} -t {WRITE_CE} --check -o run.json {more}", NO_GRACE).expect(3)
    assert run.stdout.strip().splitlines()[-1].startswith("Check FAILED")
    return run, sorted((f for f in run.findings() if f["severity"] != "note"), key=lambda f: f["gpus"])


def assert_names(run, finding, gpu):
    assert finding["gpus"] == [gpu] and finding["failsCheck"]
    for part in (f"node{gpu // 4}", gpu_uuid(gpu), run.report["gpus"][gpu]["busId"]):
        assert part in finding["message"]


def test_the_whole_matrix_takes_few_rounds_and_shows_a_slow_pair(launch):
    job = rack("slow-pair:61:7:0.95")
    run, (finding,) = check(launch, job)
    assert len(measured(run.testcase(WRITE_CE))) == 5112
    assert run.testcase(WRITE_CE)["rounds"] <= 160
    assert_predicted(job, run, WRITE_CE)
    assert (finding["code"], finding["gpus"]) == ("slow-pair", [61, 7])


def test_a_dead_nvlink_is_one_finding(launch):
    run, (finding,) = check(launch, rack("nvlink-down:37:1"))
    assert_names(run, finding, 37)
    (link,) = run.report["gpus"][37]["links"]["nvlinks"]["down"]
    assert f"NVLink {link} " in finding["message"]


def test_a_gpu_at_pcie_x8(launch):
    run, (finding,) = check(launch, rack("pcie-width:50:8"), "-P 72")
    assert_names(run, finding, 50)
    assert "x8" in finding["message"]


def test_two_bad_gpus_are_two_findings(launch):
    run, (first, second) = check(launch, rack("slow-gpu:5:0.9", "nvlink-down:66:2"))
    assert_names(run, first, 5)
    assert_names(run, second, 66)


def test_a_ranks_work_and_memory_grow_no_faster_than_the_job(launch, record_property):
    small, large = (
        launch.simulate(
            f"{Job(nodes=nodes, per_node=4)} --stats stats.json", f"{QUICK} -t 36 --check"
        ).expect(0)
        for nodes in (2, 20)
    )
    growth = (80 - 1) / (8 - 1)  # In each rank's peers.
    limits = {"total_calls": growth, "peak_rss_bytes": 4, "peak_gpu_bytes": 1, "peak_pinned_bytes": 1}
    for figure, limit in limits.items():
        before, after = (max(rank[figure] for rank in run.stats["ranks"]) for run in (small, large))
        record_property(figure, (before, after))
        assert after <= limit * before, figure
