"""Runs tests, written for pytest on the host, where onnxide has a WebGPU device."""
