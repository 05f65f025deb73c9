import pytest


@pytest.fixture(autouse=True)
def _both_kinds(kernels):
    """Every test here runs with the kernels for GPUs and with those for software adapters."""
