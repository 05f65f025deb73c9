"""What a trace builds: symbolic sizes, guards and lazy tensors."""
