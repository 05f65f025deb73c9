"""From lazy tensors to dispatches on buffers."""
