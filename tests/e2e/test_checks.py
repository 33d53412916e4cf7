"""--check, floors and baselines."""

import pytest

from .harness import NO_GRACE, QUICK, ROOT
from .jobs import WRITE_CE, Job, measured, run_everything

FOUR = Job(per_node=4, single=True)
WRITE = "device_to_device_memcpy_write_ce"
UPSTREAM = ROOT / "tests/fixtures/results/upstream.json"


def saved(launch, *faults):
    job = Job(per_node=4, single=True, faults=faults)
    return launch.shared(job, f"{QUICK} -t 0 5 33 -o run.json").expect(0).folder / "run.json"


def test_each_cell_has_its_link_and_its_share_of_the_nominal_rate(launch):
    run = run_everything(launch, Job("hgx-h100", per_node=8, single=True))
    links = {
        "host_to_device_memcpy_ce": ("host-pcie", 16 * 32 / 8 * 128 / 130),
        WRITE: ("nvswitch", 18 * 25),
        "device_local_copy": ("local-memory", 2.619 * 2 * 5120 / 8 / 2),
    }
    for name, (link, nominal) in links.items():
        for cell in measured(run.testcase(name)):
            assert (cell["link"], cell["nominal"]) == (link, pytest.approx(nominal, rel=1e-3))
            assert cell["share"] == pytest.approx(cell["value"] / cell["nominal"])


@pytest.mark.sanitize
def test_findings_are_always_made_and_only_a_check_fails_on_them(launch):
    path = saved(launch, "slow-gpu:2:0.8")
    plain, checked = (
        launch.native(["--from", path, "-j"]).expect(0),
        launch.native(["--from", path, "-j", "--check"]),
    )
    assert [finding["gpus"] for finding in plain.findings("slow-gpu")] == [[2]]
    assert "verdict" not in plain.report
    assert checked.expect(3).report["verdict"]["passed"] is False


def test_a_narrow_host_link_is_named_with_its_evidence(launch):
    job = Job("hgx-h100", per_node=4, single=True, faults=("pcie-width:2:8",))
    run = launch.simulate(job, f"{QUICK} -j -t 0 1 5 --check").expect(3)
    (finding,) = (finding for finding in run.findings() if finding["failsCheck"])
    assert finding["gpus"] == [2] and "x8" in finding["message"]


def test_a_slow_node_is_one_finding(launch):
    job = Job(nodes=4, faults=("slow-gpu:2:0.8", "slow-gpu:3:0.8"))
    run = launch.simulate(job, f"{QUICK} -j -t {WRITE_CE} --check", NO_GRACE).expect(3)
    assert [(f["code"], f["gpus"]) for f in run.findings() if f["failsCheck"]] == [("slow-node", [2, 3])]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_noise_raises_no_alarm(launch, seed):
    options = f"{Job('hgx-h100', per_node=8, single=True)} --noise 0.005 --seed {seed}"
    run = launch.simulate(options, "-b 64K --loopCount 2 -t 0 1 4 5 6 12 34 --check").expect(0)
    assert "warning" not in run.stderr


def test_a_check_never_passes_when_nothing_was_measured(launch):
    run = launch.simulate(Job(single=True), f"{QUICK} -j -p multinode --check").expect(1)
    assert run.report["verdict"]["passed"] is False


@pytest.mark.parametrize(
    ("floors", "status"),
    [
        (["200"], 0),
        (["210"], 3),
        ([f"{WRITE}=800"], 0),
        ([f"{WRITE}=830"], 3),
        (["800", "host_to_device_memcpy_ce=200"], 0),
        (["device_local_copy=1"], 1),
    ],
)
def test_floors(launch, floors, status):
    """The host cells are near 207 GB/s and the peer cells near 820."""
    flags = " ".join(f"--minBandwidth {floor}" for floor in floors)
    run = launch.simulate(FOUR, f"{QUICK} -j -t 0 5 {flags}").expect(status)
    assert run.report["verdict"]["passed"] == (status == 0)


@pytest.mark.sanitize
@pytest.mark.parametrize(("tolerance", "status"), [(1, 3), (2, 0)])
def test_a_baseline_finds_a_loss_too_small_for_the_other_checks(launch, tolerance, status):
    job = Job(per_node=4, single=True, faults=("slow-pair:0:3:0.985",))
    arguments = [*QUICK.split(), "-j", "-t", 0, 5, 33, "--baseline", saved(launch), "--tolerance", tolerance]
    run = launch.simulate(job, arguments).expect(status)
    assert [sorted(f["gpus"]) for f in run.findings("below-baseline")] == [[0, 3]] * bool(status)


def test_baseline_cells_without_a_match_are_reported(launch):
    for indices, status in (([5], 0), ([34], 1)):
        run = launch.simulate(FOUR, [*QUICK.split(), "-j", "-t", *indices, "--baseline", saved(launch)])
        assert run.expect(status).findings("baseline-unmatched")


@pytest.mark.sanitize
def test_a_result_of_nvidias_program_is_read_through_chatter(launch, tmp_path):
    noisy = tmp_path / "log.json"
    text = f"\ufeffWarning: Permanently added 'worker-0'\n{UPSTREAM.read_text()}\nDone.\n"
    noisy.write_bytes(text.replace("\n", "\r\n").encode())
    clean = launch.native(["--from", UPSTREAM])
    assert "SUM " in clean.stdout
    assert launch.native(["--from", noisy]).expect(clean.status).stdout == clean.stdout


@pytest.mark.sanitize
@pytest.mark.parametrize("flag", ["--from", "--baseline"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda _: '{"name": "other"}', "nvbandwidth"),
        (lambda _: '{"nvbandwidth": ' + "[" * 100 + "]" * 100 + "}", "64"),
    ],
    ids=["truncated", "foreign", "deep"],
)
def test_a_bad_result_file_is_refused_with_its_cause(launch, tmp_path, flag, spoil, cause):
    path = tmp_path / "bad.json"
    path.write_text(spoil(saved(launch).read_text()))
    (error,) = launch.native([flag, path]).expect(2).errors
    assert cause in error.replace(str(path), "")


def test_a_huge_result_file_is_refused(launch, tmp_path):
    path = tmp_path / "huge.json"
    with path.open("wb") as sparse:
        sparse.truncate(257 * 2**20)
    assert "256 MiB" in launch.native(["--from", path]).expect(2).errors[0]
