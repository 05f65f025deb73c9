"""IPython's magics and shell escapes: the few that mean something here, and advice on the rest.

A magic line becomes one line of Python that calls this module, so line numbers stay true.
"""

from __future__ import annotations

import ast
import contextlib
import re
import textwrap
import time
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

NAME = "_magics"
"""What cells know this module by."""

_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(?P<name>\w+)(?P<rest>.*)\n?")
_LINE_MAGIC = re.compile(
    r"""(?P<before>\s*(?:[\w.,\ ]+=\s*)?)
    (?: (?:[%!]\s*(?:\S*python\S*\ -m\ |\{sys.executable\}\ -m\ |uv\ )?)?pip3?\ (?P<pip>.*)
      | (?P<sign>%%?|!)\s*(?P<name>[\w.]*)\s*(?P<rest>.*)
      | \?{1,2}(?P<topic>[\w.]+)\s* | (?P<asked>[\w.]+)\?{1,2}\s* )""",
    re.VERBOSE,
)
_ADVICE = {
    "wget curl gdown git": "use `await notebook.read(url)`, or drop the file on this page",
    "ls dir": 'use `os.listdir("files")`',
    "cd": "use `os.chdir(folder)`",
    "pwd": "use `os.getcwd()`",
    "mkdir rm cp mv cat head unzip tar": "use Python's `pathlib` or `shutil`",
    "conda mamba apt": "use `%pip install NAME` for a Python package",
    "env set_env": "use `os.environ`",
    "run load": "paste the script into a cell",
    "writefile file": "use `pathlib.Path(name).write_text(text)`",
    "capture": "delete this line, or use `contextlib.redirect_stdout`",
    "html markdown latex": "put this in a text cell",
    "prun lprun": "use `%time`, or `await session.profile(feeds)` for a model",
    "who whos": "use `dir()`",
    "reset": "choose Restart",
    "nvidia": "click the GPU's name in the sidebar",
    "load_ext reload_ext autoreload config": "delete this line",
}
_TIMEIT = """
async def timed(_loops, _clock):
    _start = _clock()
    for _ in range(_loops):
        pass
    return _clock() - _start
"""


class UsageError(Exception):
    """A magic that cannot be carried out."""


def translate(code: str) -> tuple[str, contextlib.AbstractContextManager[None]]:
    """A cell as Python, and the context to run it in."""
    around: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if magic := _CELL_MAGIC.match(code):
        name, body = magic["name"], code[magic.end() :]
        if name == "timeit":
            return f"await {NAME}.timeit({magic['rest']!r}, globals(), {body!r})", around
        if name != "time":
            refuse("%%", name)
        code, around = "\n" * magic[0].count("\n") + body, timer()
    lines = code.split("\n")
    # Only where Python itself gives up: a `%` in a string or a long expression is no magic.
    while (error := _syntax_error("\n".join(lines))) and 0 < (error.lineno or 0) <= len(lines):
        at = last = (error.lineno or 0) - 1
        while lines[last].endswith("\\") and last + 1 < len(lines):
            last += 1
        magic = _LINE_MAGIC.fullmatch("\n".join(lines[at : last + 1]).replace("\\\n", " "))
        if not magic:
            break
        lines[at : last + 1] = [magic["before"] + _call(magic), *[""] * (last - at)]
    return "\n".join(lines), around


def _call(magic: re.Match[str]) -> str:
    if magic["pip"] is not None:
        return f"await {NAME}.pip({magic['pip']!r})"
    if topic := magic["topic"] or magic["asked"]:
        return f"help({topic})"
    sign, name, rest = magic["sign"], magic["name"], magic["rest"]
    match sign + name:
        case "%matplotlib":  # Figures are always inline.
            return "None"
        case "%timeit":
            return f"await {NAME}.timeit({rest!r}, globals())"
        case "%time" if rest and not _syntax_error(rest, "eval"):
            return f"{NAME}.elapsed({NAME}.clock(), ({ast.unparse(ast.parse(rest, mode='eval'))}))"
        case "%time" if not _syntax_error(f"with _: {rest}"):
            return f"with {NAME}.timer(): {rest}"
        case "%time":
            return f"await {NAME}.time_block({rest!r}, globals())"
    return f"{NAME}.refuse({sign!r}, {name!r})"


def _syntax_error(source: str, mode: str = "exec") -> SyntaxError | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(textwrap.dedent(source), mode=mode)
    except SyntaxError as error:
        return error
    return None


def refuse(sign: str, name: str) -> NoReturn:
    if sign == "%%" and name in ("time", "timeit"):
        raise UsageError(f"%%{name} must be the first line of its cell.")
    steps = [step for names, step in _ADVICE.items() if name in names.split()]
    step = steps[0] if steps else "delete it, or do the same in Python"
    if sign == "!" or name in ("bash", "sh"):
        raise UsageError(f"A browser has no shell to run {sign}{name}: {step}.")
    raise UsageError(f"This notebook has no {sign}{name}: {step}.")


async def pip(command: str) -> None:
    from _notebook import packages

    try:
        await packages.pip(command)
    except packages.InstallError as error:
        raise UsageError(str(error)) from None


clock = time.perf_counter


def elapsed(start: float, value: object = None) -> object:
    print(f"Wall time: {_duration(clock() - start)}")
    return value


@contextlib.contextmanager
def timer() -> Iterator[None]:
    start = clock()
    yield
    elapsed(start)


async def time_block(source: str, namespace: dict[str, Any]) -> None:
    with timer():
        await _run(source, namespace)


async def timeit(line: str, namespace: dict[str, Any], body: str | None = None) -> None:
    """Unlike `timeit.Timer`, it can time an `await`. With a `body`, the line sets up for it."""
    options = {"n": 0, "r": 7}
    while option := re.match(r"\s*-([nr])\s*(\d+)", line):
        options[option[1]], line = int(option[2]), line[option.end() :]
    if re.match(r"\s*-[a-z]\d*\s", line) or not options["r"]:
        raise UsageError("%timeit takes only -n LOOPS and -r RUNS here, each at least 1.")
    if body is not None:
        namespace = dict(namespace)
        await _run(line.strip(), namespace)
    tree: Any = ast.parse(_TIMEIT)
    loop = tree.body[0].body[1]
    loop.body = ast.parse(line.strip() if body is None else body, "<timeit>").body or loop.body
    made: dict[str, Any] = {}
    exec(compile(tree, "<timeit>", "exec"), namespace, made)

    loops, runs = options["n"] or 1, options["r"]
    if not options["n"]:
        await made["timed"](1, clock)  # A model's first run compiles it.
        while (seconds := await made["timed"](loops, clock)) < 0.2:
            loops *= 10 if seconds < 0.04 else 2
    times = [await made["timed"](loops, clock) / loops for _ in range(runs)]
    mean = sum(times) / runs
    deviation = (sum((each - mean) ** 2 for each in times) / runs) ** 0.5
    print(
        f"{_duration(mean)} ± {_duration(deviation)} per loop (mean ± std. dev. of "
        f"{runs} run{'s' * (runs > 1)}, {loops:,} loop{'s' * (loops > 1)} each)"
    )


async def _run(source: str, namespace: dict[str, Any]) -> None:
    code = compile(source, "<magic>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if (waiting := eval(code, namespace)) is not None:
        await waiting


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if (amount := seconds / size) >= 1:
            return f"{amount:.0f} {unit}" if amount >= 100 else f"{amount:.3g} {unit}"
    return "0 ns"
