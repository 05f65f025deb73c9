"""The HTML behind the `_repr_html_` of sessions, placements, profiles, shaders and devices."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from onnxide.display.markup import render

_MOST_ROWS = 500
_MOST_KERNELS = 12

_WGSL_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*)
    | (?P<attribute>@\w+)
    | \b(?P<keyword>alias|break|case|const|continue|default|else|enable|false|fn|for|if|let|loop
        |override|requires|return|struct|switch|true|var|while)\b
    | \b(?P<type>array|atomic|bool|[fiu]32|f16|ptr|vec[234][fhiu]?|mat[234]x[234][fh]?)\b
    | \b(?P<number>\d[\w.]*)""",
    re.VERBOSE,
)


def session_html(session: Any) -> str:
    """A model's inputs, outputs, operators and metadata."""
    return render(
        "model",
        inputs=session.inputs,
        outputs=session.outputs,
        operators=Counter(session.operators).most_common(),
        metadata={key: value for key, value in session.metadata.items() if value},
    )


def placement_html(records: Iterable[Any]) -> str:
    """Where each node ran. Nodes on the CPU come first: they are what a reader looks for."""
    rows = sorted(records, key=lambda record: record.place != "cpu")
    counts = Counter(record.place for record in rows)
    places = {place: counts[place] for place in ("gpu", "host", "cpu")}
    return render("placement", places=places, rows=rows[:_MOST_ROWS], total=len(rows))


def profile_html(profile: Any) -> str:
    """Time as a timeline, by kernel, and for each dispatch."""
    dispatches = list(profile.dispatches)
    total = sum(dispatch.milliseconds for dispatch in dispatches)
    times: defaultdict[str, list[float]] = defaultdict(list)
    for dispatch in dispatches:
        times[dispatch.kernel].append(dispatch.milliseconds)
    ranked = sorted(times, key=lambda kernel: -sum(times[kernel]))
    return render(
        "profile",
        total=float(total),
        on_cpu=[each.milliseconds for each in dispatches if each.kernel.startswith("cpu:")],
        dispatches=dispatches,
        slowest=sorted(dispatches, key=lambda dispatch: -dispatch.milliseconds)[:_MOST_ROWS],
        kernels=[(name, len(times[name]), sum(times[name])) for name in ranked[:_MOST_KERNELS]],
        hues={kernel: (250 + 137 * rank) % 360 for rank, kernel in enumerate(ranked)},
    )


def shaders_html(sources: Iterable[str]) -> str:
    """WGSL with its syntax coloured."""
    shaders = [(len(source.splitlines()), list(_tokens(source))) for source in sources]
    return render("shaders", sources=shaders)


def device_html(device: Any) -> str:
    """The adapter, and the features and limits in use."""
    info = {key: value for key, value in device.info.items() if value not in ("", None)}
    return render("device", info=info, features=sorted(device.features), limits=device.limits)


def _tokens(source: str) -> Iterator[tuple[str | None, str]]:
    end = 0
    for match in _WGSL_TOKEN.finditer(source):
        yield None, source[end : match.start()]
        yield match.lastgroup, match.group()
        end = match.end()
    yield None, source[end:]
