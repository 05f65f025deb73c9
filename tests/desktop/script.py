"""One script for onnxruntime and for onnxide.compat. Each part returns what it saw."""

import json
import os
import pickle
import tempfile

import numpy as np

X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
W = np.array([10, 20, 30], np.float32)
CPU = ["CPUExecutionProvider"]


def failure(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return type(error).__name__
    return "no error"


def settings(options):
    names = [name for name in dir(options) if not name.startswith("_")]
    values = {name: getattr(options, name) for name in names}
    plain = {k: v for k, v in values.items() if not callable(v) and not isinstance(v, (dict, set))}
    return {name: getattr(value, "name", value) for name, value in plain.items()}


def described(values):
    return [[value.name, value.type, value.shape] for value in values]


def module(ort, model, device):
    ort.set_default_logger_severity(4)
    ort.set_default_logger_verbosity(0)
    ort.disable_telemetry_events()
    kinds = (ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder)
    kinds += (ort.OrtAllocatorType, ort.OrtMemType, ort.OrtExecutionProviderDevicePolicy)
    return {
        "version": [ort.__version__, ort.get_version_string()],
        "providers": [CPU[0] in ort.get_available_providers(), CPU[0] in ort.get_all_providers()],
        "texts": [type(each()).__name__ for each in (ort.get_device, ort.get_build_info)],
        "enums": [{k: int(v) for k, v in kind.__members__.items()} for kind in kinds],
    }


def options(ort, model, device):
    session, run = ort.SessionOptions(), ort.RunOptions()
    seen = {"session": settings(session), "run": settings(run)}
    session.intra_op_num_threads = 1
    session.add_session_config_entry("a.key", "1")
    run.add_run_config_entry("b.key", "2")
    loaded = ort.InferenceSession(model, sess_options=session, providers=[(CPU[0], {})])
    loaded.disable_fallback()
    loaded.set_providers(CPU)
    seen["entries"] = [session.get_session_config_entry("a.key"), run.get_run_config_entry("b.key")]
    seen["no entry"] = failure(session.get_session_config_entry, "other")
    seen["kept"] = loaded.get_session_options().intra_op_num_threads
    seen["providers"] = [loaded.get_providers()[-1], loaded.get_provider_options()[CPU[0]]]
    run.terminate = True
    seen["terminated"] = failure(loaded.run, None, {"x": X}, run)
    run.terminate = False
    seen["again"] = loaded.run(["y"], {"x": X}, run)
    return seen


def hardware(ort, model, device):
    arena = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = ort.OrtMemoryInfo("Cpu", arena, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg(0, -1, -1, -1))
    chosen = [each for each in ort.get_ep_devices() if each.ep_name == CPU[0]]
    asked = ort.SessionOptions()
    before = asked.has_providers()
    asked.add_provider_for_devices(chosen, {})

    class Wrapper(ort.InferenceSession):
        def __init__(self):
            super().__init__(model, asked)
            self.session = "its own"

    return {
        "memory": [memory.name, str(memory.allocator_type), ort.package_name],
        "chosen": [before, asked.has_providers(), [str(each.device.type) for each in chosen]],
        "run": Wrapper().run(["y"], {"x": X}),
    }


def running(ort, model, device):
    session = ort.InferenceSession(model, providers=CPU)
    meta = session.get_modelmeta()
    fields = "producer_name graph_name domain description graph_description version"
    return {
        "meta": [meta.custom_metadata_map, *(getattr(meta, name) for name in fields.split())],
        "inputs": described(session.get_inputs()),
        "outputs": described(session.get_outputs()),
        "defaults": described(session.get_overridable_initializers()),
        "all": session.run(None, {"x": X}),
        "none named": session.run([], {"x": X}),
        "some": session.run(output_names=["dims", "y"], input_feed={"x": X[:1]}),
        "lists": session.run(["y"], {"x": X.tolist()}),
        "overridden": session.run(["y"], {"x": X, "bias": W}),
    }


def overrides(ort, model, device):
    seen = {}
    for how, key in (("name", "batch"), ("denotation", "DATA_BATCH")):
        fixed = ort.SessionOptions()
        getattr(fixed, f"add_free_dimension_override_by_{how}")(key, 2)
        session = ort.InferenceSession(model, fixed, providers=CPU)
        seen[how] = [
            described([*session.get_inputs(), *session.get_outputs()]),
            session.run(["y"], {"x": X}),
            failure(session.run, None, {"x": X[:1]}),
        ]
    with tempfile.TemporaryDirectory() as folder:
        saving = ort.SessionOptions()
        saving.optimized_model_filepath = f"{folder}/saved.onnx"
        ort.InferenceSession(model, saving, providers=CPU)
        seen["saved"] = ort.InferenceSession(f"{folder}/saved.onnx").run(["y"], {"x": X})
    shared, weight = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(W)
    shared.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    shared.add_initializer("w", weight)
    seen["weight"] = ort.InferenceSession(model, shared, providers=CPU).run(["y"], {"x": X})
    return seen


def errors(ort, model, device):
    session = ort.InferenceSession(model, providers=CPU)
    with tempfile.TemporaryDirectory() as folder:
        absent = failure(ort.InferenceSession, os.path.join(folder, "absent.onnx"))
    try:
        session.run(None, {"x": X.astype(np.float64)})
    except Exception as error:
        pickled = type(pickle.loads(pickle.dumps(error))).__name__
    return {
        "absent": absent,
        "garbage": failure(ort.InferenceSession, b"this is no model at all"),
        "number": failure(ort.InferenceSession, 3),
        "missing": failure(session.run, None, {}),
        "unknown input": failure(session.run, None, {"x": X, "z": X}),
        "unknown output": failure(session.run, ["z"], {"x": X}),
        "type": pickled,
        "shape": failure(session.run, None, {"x": X.T}),
        "rank": failure(session.run, None, {"x": X[0]}),
    }


def values(ort, model, device):
    def about(value):
        facts = "shape data_type element_type tensor_size_in_bytes has_value is_tensor"
        kinds = "is_sparse_tensor is_tensor_sequence"
        return [getattr(value, name)() for name in f"{facts} {kinds}".split()]

    array = X.copy()
    shared = ort.OrtValue.ortvalue_from_numpy(array)
    array += 1
    value = ort.OrtValue.ortvalue_from_numpy(X.copy(), device, 0)
    session = ort.InferenceSession(model, providers=CPU)
    before = session.run(["y"], {"x": value})
    value.update_inplace(X * 2)
    bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.ones(2, np.uint16), 16)
    return {
        "shared": [shared.numpy().copy(), shared.data_ptr() == array.ctypes.data],
        "devices": [shared.device_name(), value.device_name() == device],
        "about": [about(value), about(bits)],
        "blank": about(ort.OrtValue.ortvalue_from_shape_and_type([4, 1], np.int64, device, 0)),
        "arrays": [value.numpy().copy(), np.array(value), np.from_dlpack(shared).copy()],
        "wrong size": failure(value.update_inplace, W),
        "runs": [before, [y.numpy() for y in session.run_with_ort_values(None, {"x": value})]],
    }


def binding(ort, model, device):
    session = ort.InferenceSession(model, providers=CPU)
    bound, seen = session.io_binding(), {}
    seen["unknown"] = failure(bound.bind_cpu_input, "z", X)
    bound.bind_output("y", device)
    seen["unbound"] = failure(session.run_with_iobinding, bound)
    bound.bind_cpu_input("x", X)
    bound.bind_output("dims")
    session.run_with_iobinding(bound)
    bound.synchronize_outputs()
    seen["made"] = bound.copy_outputs_to_cpu()
    seen["places"] = [y.device_name() == at for y, at in zip(bound.get_outputs(), (device, "cpu"))]

    # Two values take turns as input and output, as a decoder's caches do.
    a = bound.get_outputs()[0]
    b = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, device, 0)
    bound.clear_binding_inputs()
    bound.clear_binding_outputs()
    for source, target in ((a, b), (b, a)):
        bound.bind_ortvalue_input("x", source)
        bound.bind_ortvalue_output("y", target)
        session.run_with_iobinding(bound)
    seen["turns"] = [a.numpy().copy(), b.numpy().copy()]

    host = np.zeros((2, 3), np.float32)
    bound.bind_input("x", device, 0, np.float32, a.shape(), a.data_ptr())
    bound.bind_output("y", "cpu", 0, np.float32, host.shape, host.ctypes.data)
    session.run_with_iobinding(bound)
    bound.bind_input("x", "cpu", 0, 1, host.shape, host.ctypes.data)
    bound.bind_output("y", device, 0, np.float32, b.shape(), b.data_ptr())
    session.run_with_iobinding(bound)
    seen["pointers"] = [host.copy(), b.numpy().copy()]
    bound.bind_cpu_input("x", X[:1])
    seen["wrong shape"] = failure(session.run_with_iobinding, bound)
    return seen


def profiling(ort, model, device):
    with tempfile.TemporaryDirectory() as folder:
        asked = ort.SessionOptions()
        asked.enable_profiling, asked.profile_file_prefix = True, f"{folder}/mine"
        session = ort.InferenceSession(model, asked, providers=CPU)
        outputs = [session.run(["y"], {"x": X}) for _ in range(2)]
        started, path = session.get_profiling_start_time_ns(), session.end_profiling()
        with open(path) as file:
            events = json.load(file)
    nodes = [event for event in events if event["cat"] == "Node"]
    return {
        "outputs": outputs,
        "path": [started > 0, path.startswith(f"{folder}/mine_"), path.endswith(".json")],
        "runs": [sorted(event) for event in events if event["name"] == "model_run"],
        "nodes": sorted({event["name"].endswith("_kernel_time") for event in nodes}),
        "about": all(event["args"].keys() >= {"op_name", "provider"} for event in nodes),
        "off": ort.InferenceSession(model, providers=CPU).end_profiling(),
    }
