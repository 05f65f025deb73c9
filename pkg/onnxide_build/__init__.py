"""The parts of `build.py`. They need only the standard library and are not in the wheel."""
