"""The options and fixtures of all tests. docs/development.md describes them."""

import pytest

from tests.rig import bugs
from tests.rig.gpu import Gpu
from tests.rig.kernels import choose
from tests.rig.runtime import KINDS, Runtime

pytest.register_assert_rewrite("tests.rig.models")

KERNELS = ["gpu", "software"]


def pytest_addoption(parser):
    parser.addoption("--runtime", choices=KINDS, default="chromium", help="where onnxide runs")
    parser.addoption("--models", action="store_true", help="also test the large real models")
    parser.addoption("--slow", action="store_true", help="also run the slow suites")
    parser.addoption("--kernels", choices=KERNELS, help="by default, those that suit the adapter")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        only = item.get_closest_marker("runtimes")
        if only and config.getoption("--runtime") not in only.args:
            return False
        asked = ("models", "slow")
        return all(config.getoption(name) or not item.get_closest_marker(name) for name in asked)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fail a test that left a WebGPU error or an InternalError, whatever it asserted."""
    gpu = getattr(item, "funcargs", {}).get("gpu")
    if gpu:
        gpu.take_errors()  # Those of a test that had already failed.
    bugs.take()
    result = yield
    bugs.refuse()
    if gpu and (errors := gpu.take_errors()):
        pytest.fail("WebGPU validation errors:\n" + "\n".join(errors[:5]), pytrace=False)
    return result


@pytest.fixture(scope="session")
def gpu(pytestconfig):
    """onnxide with a WebGPU device, kept warm for the whole run."""
    runtime = Runtime(pytestconfig.getoption("--runtime"))
    yield Gpu(runtime)
    runtime.close()


@pytest.fixture(autouse=True)
def _time_limit(request):
    if "gpu" in request.fixturenames:
        marker = request.node.get_closest_marker("time_limit")
        usual = 3600 if request.node.get_closest_marker("models") else 300
        request.getfixturevalue("gpu").time_limit = marker.args[0] if marker else usual


@pytest.fixture(autouse=True)
def _kernels_option(request):
    kind = request.config.getoption("--kernels")
    if kind and "gpu" in request.fixturenames and "kernels" not in request.fixturenames:
        request.getfixturevalue("gpu").call(choose, kind)


@pytest.fixture(params=KERNELS)
def kernels(request, gpu):
    """Runs a test with the kernels for GPUs, and again with those for software adapters."""
    gpu.call(choose, request.param, small_tiles=gpu.runtime == "chromium")
    yield request.param
    gpu.call(choose, None)


@pytest.fixture(scope="session")
def dist():
    """The folder that `python build.py bundle` makes, up to date."""
    from onnxide_build.bundle import bundle

    return bundle()


# While Playwright runs, `asyncio.run` cannot be used in this thread. So it ends with the module.
@pytest.fixture(scope="module")
def browser():
    """A Playwright browser with WebGPU, for tests that drive pages of their own."""
    from tests.rig.chromium import launch

    with launch() as browser:
        yield browser
