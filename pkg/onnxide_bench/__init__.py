"""The benchmark: onnxide beside onnxruntime-web. docs/benchmarking.md describes it."""
