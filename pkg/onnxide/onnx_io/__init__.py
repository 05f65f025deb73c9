"""ONNX files as plain graphs, and rewrites on them."""
