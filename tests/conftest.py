import pytest

pytest.register_assert_rewrite("e2e")


def pytest_configure(config):
    config.addinivalue_line("markers", "sanitize: run again on a build with AddressSanitizer and UBSan")


@pytest.fixture(scope="session")
def launch(request, tmp_path_factory):
    """A Launcher, whose folder all the workers of pytest-xdist have in common."""
    from e2e.harness import Launcher

    base = tmp_path_factory.getbasetemp()
    return Launcher(base.parent if hasattr(request.config, "workerinput") else base)
