"""Simulated jobs, and the comparison of their results with the predictions."""

from dataclasses import dataclass

import pytest
from sim.model import Cluster

from .harness import QUICK, ROOT
from .predictions import FIRST_48, LATER, PREDICTIONS

# The model's smallest step from one GPU to the next is 1.1e-5, so a transposed matrix is outside this.
TOLERANCE = 2e-6

WRITE_CE = "multinode_device_to_device_memcpy_write_ce"
PATTERN = ROOT / "tests/e2e/pattern.csv"
ALL_FORMATS = "-o run.json -o run.csv -o run.prom -o run.xml -o run.html"


@dataclass(frozen=True)
class Job:
    """A simulated cluster. As a string, it is the options of nvbandwidth-sim."""

    kind: str = "gb200"
    nodes: int = 1
    per_node: int = 2
    single: bool = False
    faults: tuple[str, ...] = ()

    def __str__(self):
        shape = f"--cluster {self.kind} --nodes {self.nodes} --gpusPerNode {self.per_node}"
        return shape + " --single" * self.single + "".join(f" --fault {fault}" for fault in self.faults)

    @property
    def label(self):
        return "-".join((self.kind, f"{self.nodes}x{self.per_node}", *["single"] * self.single, *self.faults))

    @property
    def cluster(self):
        return Cluster(self.kind, self.nodes, self.per_node, self.faults)


def label(value):
    """The id of a parameter in a test's name."""
    return value.label if isinstance(value, Job) else None


def run_everything(launch, job):
    """One shared run of every modelled testcase, with a check and every format."""
    names = " ".join(FIRST_48 | LATER)
    return launch.shared(job, f"{QUICK} -t {names} --check {ALL_FORMATS}")


def close(figure):
    return pytest.approx(figure, rel=TOLERANCE) if isinstance(figure, float) else figure


def figures(matrix):
    return [[cell["value"] for cell in row] for row in matrix["cells"]]


def measured(testcase):
    cells = (cell for matrix in testcase["matrices"] for row in matrix["cells"] for cell in row)
    return [cell for cell in cells if cell["state"] == "measured"]


def predict(job, name, numa_nodes=1):
    return PREDICTIONS[name].of(job.cluster, job.single, numa_nodes)


def predicted_figures(job, matrix):
    cluster = job.cluster
    return [[cell and close(cell.value(cluster)) for cell in row] for row in matrix.cells]


def assert_predicted(job, run, name):
    testcase = run.testcase(name)
    expected = predict(job, name, len(run.report["processes"][0]["numaNodes"]) or 1)
    assert testcase["status"] == ("Passed" if expected else "Waived"), testcase
    assert expected or testcase["waiver_reason"]
    assert [matrix["key"] for matrix in testcase["matrices"]] == [name + m.suffix for m in expected]
    for seen, wanted in zip(testcase["matrices"], expected, strict=True):
        assert figures(seen) == predicted_figures(job, wanted), seen["key"]
        assert wanted.title in (None, seen["title"])
        assert wanted.row_labels in (None, seen["rowLabels"])
        assert seen["unit"] == ("ns" if "latency" in name else "GB/s")


def assert_all_predicted(job, run):
    assert run.report["testcases"]
    for testcase in run.report["testcases"]:
        assert_predicted(job, run, testcase["name"])


def assert_no_wrong_figure(job, run):
    """For a run that may have lost cells: those that it has must be right."""
    for testcase in run.report["testcases"]:
        expected = {testcase["name"] + matrix.suffix: matrix for matrix in predict(job, testcase["name"])}
        for matrix in testcase["matrices"]:
            wanted = predicted_figures(job, expected[matrix["key"]])
            for row, values in enumerate(figures(matrix)):
                for column, value in enumerate(values):
                    assert value is None or value == wanted[row][column], (matrix["key"], row, column)
