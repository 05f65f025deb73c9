"""Options. Those about threads, arenas, optimisation and logs are kept, and change nothing."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from onnxide.compat.errors import invalid
from onnxide.compat.hardware import Choice
from onnxide.compat.values import OrtValue
from onnxide.runtime.calls import Call


class GraphOptimizationLevel(Choice):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(Choice):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(Choice):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options(SimpleNamespace):
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""

    def __init__(self, **settings: Any) -> None:
        self.config: dict[str, str] = {}
        super().__init__(**settings)

    def _add_entry(self, key: str, value: str) -> None:
        self.config[key] = value

    def _entry(self, key: str) -> str:
        if key not in self.config:
            raise invalid(f"the options have no entry {key!r}", RuntimeError)
        return self.config[key]


class SessionOptions(_Options):
    enable_cpu_mem_arena = enable_mem_pattern = enable_mem_reuse = use_per_session_threads = True
    enable_profiling = use_deterministic_compute = False
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads = intra_op_num_threads = 0
    optimized_model_filepath = ""
    profile_file_prefix = "onnxruntime_profile_"
    _has_providers = False

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._entry

    def __init__(self, **settings: Any) -> None:
        self.sizes_by_name: dict[str, int] = {}
        self.sizes_by_denotation: dict[str, int] = {}
        self.initializers: dict[str, OrtValue] = {}
        self.data_files: dict[str, memoryview] = {}
        super().__init__(**settings)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self.sizes_by_name[name] = int(value)

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        self.sizes_by_denotation[denotation.upper()] = int(value)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        self.initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        self.initializers.update(zip(names, values, strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self.data_files[name] = memoryview(buffer).cast("B")[:length]

    def add_provider(self, *described: object, **named: object) -> None:
        """Every provider means WebGPU."""
        self._has_providers = True

    add_provider_for_devices = set_provider_selection_policy = add_provider
    set_provider_selection_policy_delegate = add_provider

    def has_providers(self) -> bool:
        return self._has_providers

    def register_custom_ops_library(self, path: str) -> None:
        """A model that does use its operators is refused at load, with their names."""


class RunOptions(_Options):
    only_execute_path_to_fetches = False
    _terminate = False

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._entry

    def __init__(self, **settings: Any) -> None:
        self.running: set[Call] = set()
        super().__init__(**settings)

    @property
    def terminate(self) -> bool:
        """Setting it stops the runs that were given these options, from any thread."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        for call in self.running.copy() if value else ():
            Call.abort(call.id)
