"""What `cmake --install` and `cpack` make of the existing build, with the man page and the completion."""

import re
import shlex
import sys
import tarfile

import pytest

from e2e.harness import BUILD, PROGRAM, QUICK, ROOT, need

MAN_PAGE = "share/man/man1/nvbandwidth.1"
COMPLETION = "share/bash-completion/completions/nvbandwidth"
CONTENTS = ["bin/nvbandwidth", MAN_PAGE, COMPLETION, "share/doc/nvbandwidth/LICENSE"]

needs_cmake_build = pytest.mark.skipif(
    not (BUILD / "CPackConfig.cmake").exists(), reason=f"{BUILD} is not a CMake build folder"
)


def assert_complete_and_working(launch, prefix):
    assert [name for name in CONTENTS if not (prefix / name).is_file()] == []
    assert [path.name for path in (prefix / "bin").iterdir()] == ["nvbandwidth"]
    assert list(prefix.rglob("*.so*")) == [], "a simulated driver must never be installed"
    cluster = ["--nodes", 2, "--gpusPerNode", 1, "--program", prefix / "bin/nvbandwidth"]
    run = launch.simulate(cluster, f"-t multinode_device_to_device_memcpy_read_ce {QUICK}").expect(0)
    assert "SUM multinode_device_to_device_memcpy_read_ce " in run.stdout
    assert run.stdout.startswith(launch.native("--version").stdout)


def pack(launch, generator, pattern):
    run = launch.run([need("cpack"), "--config", BUILD / "CPackConfig.cmake", "-G", generator]).expect(0)
    (package,) = run.folder.glob(pattern)
    return package


@needs_cmake_build
def test_install(launch, tmp_path):
    launch.run([need("cmake"), "--install", BUILD, "--prefix", tmp_path]).expect(0)
    assert_complete_and_working(launch, tmp_path)


@needs_cmake_build
def test_tarball(launch, tmp_path):
    package = pack(launch, "TGZ", "nvbandwidth-*.tar.gz")
    with tarfile.open(package) as archive:
        archive.extractall(tmp_path)
    assert_complete_and_working(launch, tmp_path / package.name.removesuffix(".tar.gz"))


@needs_cmake_build
def test_deb(launch, tmp_path):
    need("dpkg-shlibdeps")
    need("file")
    package = pack(launch, "DEB", "nvbandwidth_*.deb")
    launch.run(["dpkg-deb", "--extract", package, tmp_path]).expect(0)
    assert_complete_and_working(launch, tmp_path / "usr")

    def field(name):
        return launch.run(["dpkg-deb", "--field", package, name]).expect(0).stdout.strip()

    assert f"Version: v{field('Version')}\n" in launch.native("--version").stdout
    for library in ("libopenmpi", "libboost-program-options", "libnuma", "libstdc++"):
        assert library in field("Depends")
    assert not re.search("cuda|nvidia", field("Depends"))
    assert field("Recommends") == "openmpi-bin"


@pytest.fixture(scope="module")
def manual(launch):
    """A folder with the man page and the completion, written as the build writes them."""
    writer = [sys.executable, ROOT / "cmake/write_manual.py", PROGRAM, "--summary", "Summary"]
    files = [
        "--manPage",
        "man.1",
        "--completion",
        "completion",
        "--template",
        ROOT / "cmake/completion.bash.in",
    ]
    return launch.run(writer + files).expect(0).folder


@pytest.fixture(scope="module")
def options(launch):
    found = set(re.findall(r"(?<![\w-])(-[a-zA-Z]\b|--[a-z][\w-]+)", launch.native("--help").stdout))
    assert {"-t", "--testcase", "--force-raw-pointer"} <= found
    return found - {"-n"}  # That one is mpirun's, in the examples.


@pytest.fixture(scope="module")
def testcases(launch):
    found = set(re.findall(r"^(?:\d+,|\[\d+\]) (\w+)", launch.native("--list").stdout, re.MULTILINE))
    assert {"host_to_device_memcpy_ce", "multinode_bisect_write_ce"} <= found
    return found


def test_man_page_has_every_option_and_testcase(manual, options, testcases):
    page = (manual / "man.1").read_text().replace(r"\-", "-")
    terms = "\n".join(re.findall(r"^\.TP\n(.*)\n[^.]", page, re.MULTILINE))
    assert options | testcases <= set(re.findall(r"\\fB(\S+)\\fR", terms))


def test_man_page_renders_every_word_of_the_help(launch, manual):
    rendered = launch.run([need("mandoc"), "-T", "ascii", "-W", "error", manual / "man.1"]).expect(0).stdout
    page = re.sub(".\b", "", rendered).lower()
    said = launch.native("--help").stdout.removeprefix("Usage:").lower()
    assert set(re.findall(r"\w+", said)) - set(re.findall(r"\w+", page)) == set()


@pytest.fixture(scope="module")
def complete(launch, manual):
    def offered(*typed):
        script = f"""set -u; cd {shlex.quote(str(manual))}; source ./completion
            COMP_WORDS=(nvbandwidth "$@"); COMP_CWORD=$#; _nvbandwidth; echo "${{COMPREPLY[*]}}" """
        run = launch.run([need("bash"), "-c", script, "bash", *typed]).expect(0)
        assert run.stderr == ""
        return set(run.stdout.split())

    return offered


def test_completion_has_every_option_and_testcase(complete, options, testcases):
    assert complete("") == complete("-b", "1", "") == complete("-t", "0", "-") == options
    assert complete("-t", "") == complete("--testcase", "0", "1", "") == testcases


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["--route", "f"], {"fabric", "fd"}),
        (["--route", "=", "i"], {"ipc"}),
        (["-F", ""], {"text", "json", "perf"}),
        (["-o", "man"], {"man.1"}),
        (["-b", ""], set()),
        (["--unknown", "--doc"], {"--doctor"}),
    ],
)
def test_completion_of_values(complete, typed, expected):
    assert complete(*typed) == expected


@pytest.mark.parametrize(
    "example",
    ["mpijob.yaml", "mpijob-nvlink.yaml", "smoke-job.yaml", "nvbandwidth.sbatch", "github-actions.yml"],
)
def test_the_arguments_of_each_example_work(launch, example):
    text = (ROOT / "docker" / example).read_text().replace('"$@"', "")
    (found,) = re.findall(r"args: \[([^]]*)|^ +(?:run: )?nvbandwidth (-.*)", text, re.MULTILINE)
    arguments = "".join(found).replace(",", "")
    cluster = "--nodes 2 --gpusPerNode 1" if "multinode" in arguments else "--single --gpusPerNode 1"
    assert "SUM " in launch.simulate(cluster, f"{arguments} {QUICK}").expect(0).stdout
