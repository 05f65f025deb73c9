"""What cells can ask of the page: files, typed text, images, audio and tokenizers.

A `source` is a URL or a path. Files that were dropped on the page are in `files/`.
"""

from __future__ import annotations

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import _notebook_host as host
import js
import numpy as np
from _notebook import feeds, runs
from numpy.typing import ArrayLike
from pyodide.ffi import JsException, to_js

from onnxide.dtypes import Array
from onnxide.errors import InputError, LoadError


async def ask_file(label: str = "Drop a file here", accept: str = "") -> str:
    """Wait for a file to be dropped or chosen, and return its path. `accept` is like "image/*"."""
    return f"files/{await _ask('file', label=label, accept=accept)}"


async def ask_text(label: str = "") -> str:
    """Wait for a line of text."""
    text = str(await _ask("text", label=label))
    print(f"{label.rstrip()} {text}".lstrip())
    return text


async def download(name: str, data: object = None) -> None:
    """Save `data` to the user's disk. Without it, save the file at the path `name`."""
    content = await read(name) if data is None else _encoded(name, data)
    await _ask("download", name=Path(name).name, content=content)


async def read(source: str | Path) -> bytes:
    """The bytes of a file."""
    source = str(source)
    if not source.startswith(("http://", "https://")):
        try:
            return Path(source).read_bytes()
        except OSError as error:
            raise LoadError(f"could not read {source}: {error.strerror}") from error
    try:
        response = await js.fetch(source)
        if not response.ok:
            raise LoadError(f"{source} answered with HTTP {response.status}")
        return bytes((await response.arrayBuffer()).to_bytes())
    except JsException as error:
        reason = "the network is down, or the server does not allow other sites (CORS)"
        raise LoadError(f"could not fetch {source}: {reason}") from error


async def read_json(source: str | Path) -> Any:
    try:
        return json.loads(await read(source))
    except ValueError as error:
        raise LoadError(f"{source} is not JSON: {error}") from error


async def read_image(source: str | Path, size: int | tuple[int, int] | None = None) -> Array:
    """RGB `uint8` pixels, (height, width, 3). With `size`, the middle, scaled to fill that size."""
    height, width = size if isinstance(size, tuple) else (size or 0, size or 0)
    try:
        image = await host.read_image(to_js(await read(source)), width, height)
    except JsException as error:
        raise LoadError(f"{source} is not an image that this browser can decode") from error
    pixels = np.frombuffer(image.data.to_bytes(), np.uint8)
    return pixels.reshape(image.height, image.width, 4)[..., :3].copy()


async def read_audio(source: str | Path, rate: int = 16_000) -> Array:
    """Mono `float32` samples at `rate`."""
    try:
        samples = await _ask("audio", content=await read(source), rate=rate)
    except OSError as error:
        raise LoadError(f"could not decode {source} as audio: {error}") from error
    return np.frombuffer(samples.to_bytes(), np.float32).copy()


async def read_feeds(
    session: Any,
    source: str | Path,
    *,
    mean: ArrayLike = 0,
    std: ArrayLike = 1,
    rate: int = 16_000,
) -> dict[str, Any]:
    """Feeds from a picture, a sound, an `.npz` or an `.npy`. Inputs that it leaves are made up.

    A picture for a float input runs from 0 to 1, less `mean`, over `std`. A sound is at `rate`.
    """
    suffix = Path(source).suffix.lower()
    if suffix in (".npz", ".npy"):
        given = feeds.from_arrays(session, await read(source), str(source))
    elif suffix in feeds.SOUNDS:
        given = feeds.from_sound(session, await read_audio(source, rate))
    else:
        slot = feeds.picture_slot(session)
        given = slot.fill(await read_image(source, slot.size), mean, std)
    return feeds.completed(session, given)


def page_code(feeds: Mapping[str, Any], plan: str = "model.plan") -> str:
    """The JavaScript that runs a saved plan on feeds of these types and shapes."""

    def tensor(array: Any) -> str:
        if isinstance(array, list):
            return f"[{', '.join(map(tensor, array))}]"
        name = array.dtype.name
        kind = {"bool": "uint8", "int64": "bigInt64", "uint64": "bigUint64"}.get(name, name)
        if array.dtype.kind not in "biuf":
            kind = f"uint{8 * array.dtype.itemsize}"
        data = f"new {kind[0].upper()}{kind[1:]}Array({array.size})"
        return f'{{ type: "{name}", dims: {list(array.shape)}, data: {data} }}'

    lines = [f"  {json.dumps(name)}: {tensor(array)}," for name, array in feeds.items()]
    return "\n".join(
        [
            'import { loadPlan } from "onnxide/plan"; // or "./plan.mjs", from the bundle',
            "",
            f"const session = await loadPlan({json.dumps(plan)});",
            "const outputs = await session.run({",
            *lines,
            "});",
        ]
    )


class Tokenizer:
    """A tokenizer of the Hugging Face format, run by `@huggingface/tokenizers`."""

    def __init__(self, folder: str, definition: str, config: Mapping[str, Any]) -> None:
        self._folder = folder
        self._config = config
        try:
            self._tokenizer = host.load_tokenizer(definition, json.dumps(config))
        except JsException as error:
            raise LoadError(f"{folder}/tokenizer.json is no tokenizer: {error.message}") from error
        self.eos_id: int | None = self._tokenizer.id_of(self._special("eos_token"))

    @classmethod
    async def load(cls, folder: str) -> Tokenizer:
        """Read `tokenizer.json` and `tokenizer_config.json` from a URL or a folder."""
        folder = folder.rstrip("/")
        definition = (await read(f"{folder}/tokenizer.json")).decode(errors="replace")
        return cls(folder, definition, await read_json(f"{folder}/tokenizer_config.json"))

    def __call__(self, texts: Iterable[str], max_length: int = 512) -> dict[str, Array]:
        """A padded batch, with the three inputs that encoders such as BERT take."""
        rows = [self.encode(text) for text in ([texts] if isinstance(texts, str) else texts)]
        # A row that is cut keeps its last token, the separator.
        rows = [row[: max_length - 1] + row[-1:] if len(row) > max_length else row for row in rows]
        lengths = np.array([len(row) for row in rows], np.int64)
        mask = np.arange(lengths.max(initial=0)) < lengths[:, None]
        ids = np.full(mask.shape, self._tokenizer.id_of(self._special("pad_token")) or 0, np.int64)
        ids[mask] = [token for row in rows for token in row]
        return {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(ids),
        }

    def encode(self, text: str, *, special_tokens: bool = True) -> list[int]:
        return list(self._tokenizer.encode(text, special_tokens).to_py())

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`, without special tokens."""
        plain = [int(token) for token in ids]
        return str(self._tokenizer.decode(to_js(plain))) if plain else ""

    async def encode_chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """The prompt for the assistant's next turn, by the model's own chat template."""
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if "chat_template" not in self._config:
            try:
                template = (await read(f"{self._folder}/chat_template.jinja")).decode()
            except LoadError as error:
                raise InputError(f"this tokenizer has no chat template: {error}") from error
            self._config = {**self._config, "chat_template": template}
        environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        text = environment.from_string(self._config["chat_template"]).render(
            messages=messages,
            add_generation_prompt=True,
            bos_token=self._special("bos_token"),
            eos_token=self._special("eos_token"),
        )
        return self.encode(text, special_tokens=False)

    def _special(self, name: str) -> str:
        token = self._config.get(name) or ""
        return str(token["content"] if isinstance(token, dict) else token)


async def _ask(kind: str, **details: object) -> Any:
    return runs.answer(await runs.request(kind, **details))


def _encoded(name: str, data: Any) -> bytes | str:
    if isinstance(data, (bytes, str)):
        return data
    if isinstance(data, (bytearray, memoryview)):
        return bytes(data)
    if hasattr(data, "SerializeToString"):
        return bytes(data.SerializeToString())
    file, suffix = io.BytesIO(), Path(name).suffix.lower()
    if suffix == ".json":
        try:
            return json.dumps(data, ensure_ascii=False, allow_nan=False, default=_plain) + "\n"
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} cannot be written as JSON: {error}") from None
    if suffix == ".npy" and isinstance(data, np.ndarray):
        np.save(file, data)
    elif suffix == ".npz" and isinstance(data, Mapping):
        np.savez(file, **data)
    elif isinstance(data, np.ndarray) and suffix in (".bin", ".raw"):
        return data.tobytes()
    elif suffix == ".png" and hasattr(data, "_repr_png_"):
        return bytes(data._repr_png_())
    else:
        raise InputError(
            f"a {type(data).__name__} cannot be saved as {name}: give bytes or text, or a name "
            "that ends in .json, .npy for an array, or .npz for a dict of arrays"
        )
    return file.getvalue()


def _plain(value: object) -> object:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
