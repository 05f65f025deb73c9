"""Runs cells and reports their results as nbformat outputs."""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import gc
import linecache
import os
import re
import rlcompleter
import signal
import sys
import time
from types import ModuleType

import _notebook_host as host
from pyodide.code import eval_code_async
from pyodide.ffi import run_sync

from _notebook import magics, runs
from _notebook.failures import CELL_PREFIX, error_output
from _notebook.outputs import Stream, bundle, display

_FIGURES = "_notebook.figures"


class Kernel:
    """One interpreter, with a `__main__` for each notebook."""

    def __init__(self) -> None:
        self._mains: dict[str, ModuleType] = {}
        self._running: dict[str, tuple[runs.Run, asyncio.Future[bool]]] = {}
        self._plain_sleep = time.sleep
        sys.stdout, sys.stderr = Stream("stdout"), Stream("stderr")
        vars(builtins).update({"display": display, "input": _input, magics.NAME: magics})
        vars(time).update(sleep=self._sleep)
        signal.signal(signal.SIGINT, _interrupt)
        os.environ["MPLBACKEND"] = f"module://{_FIGURES}"

    def run(self, scope: str, code: str, count: int) -> None:
        run = runs.Run(count, scope, self._main(scope))

        def report(task: asyncio.Future[bool]) -> None:
            del self._running[scope]
            run.stopping = False  # Tasks that the cell started live on.
            host.disarm(scope)
            runs.send("done", count=count, ok=not task.cancelled() and task.result())

        task = asyncio.ensure_future(_execute(code, run))
        task.add_done_callback(report)
        self._running[scope] = run, task

    def stop(self, scope: str) -> None:
        if scope in self._running:
            run, task = self._running[scope]
            run.stopping = True
            task.cancel()

    def forget(self, scope: str) -> None:
        if main := self._mains.pop(scope, None):
            vars(main).clear()
        gc.collect()

    def complete(self, request: int, scope: str, text: str) -> None:
        completer = rlcompleter.Completer(vars(self._main(scope)))
        matches: list[str] = []
        with contextlib.suppress(Exception):  # Looking at an attribute can run any code.
            matches = (completer.attr_matches if "." in text else completer.global_matches)(text)
        names = {re.sub(r".*\.|\W+$", "", match) for match in matches}
        runs.send("completions", id=request, names=sorted(names))

    def _main(self, scope: str) -> ModuleType:
        return self._mains.setdefault(scope, ModuleType("__main__"))

    def _sleep(self, seconds: float) -> None:
        """Pyodide's own sleep suspends the stack, where neither cancel nor interrupt reaches it."""
        run, end = runs.current(), time.monotonic() + seconds
        self._plain_sleep(min(seconds, 0.1))
        while not run.stopping and (left := end - time.monotonic()) > 0:
            self._plain_sleep(min(left, 0.1))
        if run.stopping:
            raise KeyboardInterrupt


async def _execute(code: str, run: runs.Run) -> bool:
    runs.enter(run)
    filename = f"{CELL_PREFIX}{run.count}>"
    linecache.cache[filename] = (len(code), None, code.splitlines(keepends=True), filename)
    try:
        try:
            source, around = magics.translate(code)
            with around:
                result = await eval_code_async(source, vars(run.main), filename=filename)
            if result is not None:
                output = {"data": bundle(result), "metadata": {}, "execution_count": run.count}
                runs.send("output", output={"output_type": "execute_result", **output})
        finally:
            host.disarm(run.scope)
            if figures := sys.modules.get(_FIGURES):
                figures.show()
    except BaseException as error:  # A stop and `sys.exit` end the cell, not the interpreter.
        runs.send("output", output=error_output(error, run.stopping, code))
        return False
    return True


def _interrupt(*_: object) -> None:
    """The signal strikes whatever code is running, which may be another notebook's."""
    run = runs.current()
    if host.is_stopped(run.scope):
        raise KeyboardInterrupt


def _input(prompt: object = "") -> str:
    text = str(runs.answer(run_sync(runs.request("text", label=str(prompt)))))
    print(f"{str(prompt).rstrip()} {text}".lstrip())
    return text
