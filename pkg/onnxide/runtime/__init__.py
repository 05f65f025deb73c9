"""Devices, sessions and GPU tensors. The only part of onnxide that talks to JavaScript."""
