"""Convolution and other sliding windows."""
