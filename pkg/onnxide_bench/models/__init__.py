"""Full-size models, for the benchmark and for the tests under `--models`."""
