"""From a graph to a plan: sizes, lazy tensors, fusion, buffers and rendering."""
