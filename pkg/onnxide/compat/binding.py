"""`IOBinding`: where a run takes its inputs from, and where it leaves its outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnxide.compat.errors import invalid
from onnxide.compat.values import OrtValue, at_address, is_gpu
from onnxide.dtypes import Array
from onnxide.runtime.tensor import Tensor


class IOBinding:
    def __init__(self, session: Any) -> None:
        inputs = (*session.get_inputs(), *session.get_overridable_initializers())
        self._input_names = {each.name for each in inputs}
        self.inputs: dict[str, OrtValue] = {}
        self.outputs: dict[str, OrtValue | str] = {}
        """What to fill, or the device to make it on."""
        self._made: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self.bind_ortvalue_input(name, at_address(device_type, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._input_names:
            raise invalid(f"the model has no input {name!r}", RuntimeError)
        self.inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self.outputs[name] = device_type
            self._made.pop(name, None)
        elif element_type is None or shape is None:
            raise invalid("buffer_ptr needs element_type and shape", ValueError)
        else:
            self.outputs[name] = at_address(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self.outputs[name] = ortvalue

    def synchronize_inputs(self) -> None:
        """Runs and reads are queued in order, so there is nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        return [
            self._made.get(name, OrtValue(None)) if isinstance(bound, str) else bound
            for name, bound in self.outputs.items()
        ]

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [_copied(each.value) for each in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.outputs.clear()
        self._made.clear()

    def kept(self) -> list[str]:
        """The outputs that are bound to the GPU."""
        return [
            name
            for name, bound in self.outputs.items()
            if is_gpu(bound if isinstance(bound, str) else bound.device_name())
        ]

    def take(self, results: Mapping[str, Any]) -> None:
        for name, bound in self.outputs.items():
            result = results[name]
            if isinstance(bound, str):
                self._made[name] = OrtValue(result, bound)
            elif not bound.is_tensor():
                bound.value = result
            elif list(result.shape) != bound.shape():
                raise invalid(
                    f"output {name!r} has shape {list(result.shape)}, "
                    f"but is bound to a value of shape {bound.shape()}",
                    RuntimeError,
                )
            else:
                bound.assign(result)


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_copied, value)]
    if isinstance(value, Tensor):
        return OrtValue(value).numpy()
    return None if value is None else value.copy()
