"""The installed wheel on CPython: its Node process, and the threads and loops that share it."""

import json
import os
import sys
import textwrap
import time

import pytest

from onnxide.runtime.transport import desktop
from onnxide_build.shell import WEB
from tests.runtime.samples import counting_loop, negation

PRELUDE = """
import asyncio, os, signal, sys, threading, time
import numpy as np
import onnxide, onnxide.compat as ort
from onnxide.runtime import bridge

X = np.ones((3, 4), np.float32)
ENDLESS = {"x": X, "trips": 2**50}

def child():
    return bridge._transport._process.pid

def failure(function, *arguments):
    try:
        function(*arguments)
    except BaseException as error:
        return error
"""

posix = pytest.mark.skipif(sys.platform == "win32", reason="it sends signals, or forks")


@pytest.fixture
def script(python, ready, tmp_path):
    (tmp_path / "negation.onnx").write_bytes(negation().SerializeToString())
    (tmp_path / "loop.onnx").write_bytes(counting_loop().SerializeToString())

    def execute(text, status=0):
        done = python(ready, PRELUDE + textwrap.dedent(text))
        assert (done.returncode, done.stderr) == (status, "")
        return done.stdout

    return execute


def assert_ends(pid):
    for _ in range(600):
        try:
            os.kill(pid, 0)
            with open(f"/proc/{pid}/stat") as status:  # A container may never collect it.
                if ") Z " in status.read():
                    return
        except ProcessLookupError:
            return
        except FileNotFoundError:
            pass
        time.sleep(0.1)
    os.kill(pid, 9)
    pytest.fail("the Node process outlived Python")


def test_setup_fetches_the_dawn_that_the_tests_run_on():
    locked = json.loads((WEB / "package-lock.json").read_text())["packages"]["node_modules/webgpu"]
    assert locked["version"] == desktop.DAWN
    assert locked["integrity"] == f"sha512-{desktop.DAWN_SHA512}"


def test_threads_and_event_loops_share_a_session(script):
    script("""
        import gc
        from concurrent.futures import ThreadPoolExecutor

        def load(_):
            heard = set()
            note = lambda *_: heard.add(threading.get_ident())
            session = asyncio.run(onnxide.load("negation.onnx", on_progress=note))
            assert heard == {threading.get_ident()}
            return session

        async def overlap(seed):
            feeds = [np.full((1 + i % 3, 4), seed * 100 + i, np.float32) for i in range(20)]
            kept = await asyncio.gather(*(shared.run({"x": x}, keep=["y"]) for x in feeds))
            for x, outputs in zip(feeds, kept):
                assert (await outputs["y"].numpy() == -x).all()
                assert (blocking.run(None, {"x": x})[0] == -x).all()  # Inside a running loop.

        with ThreadPoolExecutor(6) as pool:
            shared, *others = pool.map(load, range(6))
            assert {id(each.device) for each in others} == {id(shared.device)}
            blocking = ort.InferenceSession("negation.onnx")
            list(pool.map(lambda seed: asyncio.run(overlap(seed)), range(12)))

        # What is dropped is freed, with no loop running.
        del others
        gc.collect()
        counters = shared.device._counters()
        assert (counters["sessions"], counters["tensors"]) == (2, 0), counters
        error = failure(asyncio.run, onnxide.load("absent.onnx"))
        assert "absent.onnx was not found" in str(error), error
    """)


@posix
def test_the_childs_death_is_an_error_for_every_call(script):
    script("""
        session = ort.InferenceSession("loop.onnx")
        threading.Timer(0.5, os.kill, (child(), signal.SIGKILL)).start()
        for error in (
            failure(session.run, None, ENDLESS),
            failure(session.run, None, ENDLESS),
            failure(session.session.placement),
            failure(asyncio.run, onnxide.load("loop.onnx")),
        ):
            assert isinstance(error, onnxide.DeviceLostError), error
            assert "start Python again: signal 9" in str(error), error
        session.session.close()
    """)


@posix
def test_ctrl_c_and_a_fork_leave_the_session_working_and_exit_ends_the_child(script):
    printed = script("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = ort.InferenceSession("loop.onnx")
        threading.Timer(0.5, os.killpg, (0, signal.SIGINT)).start()
        assert isinstance(failure(session.run, None, ENDLESS), KeyboardInterrupt)
        if not os.fork():
            sys.exit('"spawn"' not in str(failure(session.run, None, ENDLESS)))
        assert os.wait()[1] == 0
        assert (session.run(None, {"x": X, "trips": 2})[0] == 3).all()
        print(child())
    """)
    assert_ends(int(printed))


@posix
def test_the_child_ends_when_python_is_killed_during_a_run(script):
    text = """
        session = ort.InferenceSession("loop.onnx")
        print(child(), flush=True)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGKILL)).start()
        session.run(None, ENDLESS)
    """
    assert_ends(int(script(text, status=-9)))


def test_install_stands_in_for_onnxruntime(script):
    script("""
        import importlib.metadata, importlib.util
        ort.install()
        ort.install()

        import onnxruntime
        import onnxruntime.capi._pybind_state
        from onnxruntime import InferenceSession
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NotImplemented

        assert onnxruntime is ort and onnxruntime.capi._pybind_state.Fail is ort.Fail
        assert importlib.util.find_spec("onnxruntime")
        found = importlib.metadata.distribution("onnxruntime")
        assert (found.version, found.files) == (ort.__version__, None)
        session = InferenceSession("negation.onnx")
        assert (session.run(None, {"x": X})[0] == -1).all()
        assert isinstance(failure(session.run, None, {"x": X.T}), InvalidArgument)

        # Its tools in plain Python are its own, and run on onnxide.
        from onnxruntime import backend, datasets, quantization

        iris = InferenceSession(datasets.get_example("logreg_iris.onnx"))
        assert iris.run(None, {"float_input": X[:, :2]})[0].tolist() == [0, 0, 0]
        assert backend.prepare("negation.onnx")._session.session.outputs[0].name == "y"
        assert quantization.QuantType.QInt8
        sys.path.clear()
        assert "install onnxruntime" in str(failure(__import__, "onnxruntime.tools"))
    """)
