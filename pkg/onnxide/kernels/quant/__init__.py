"""Quantised tensors and their products."""
