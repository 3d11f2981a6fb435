import importlib.util

import pytest


@pytest.fixture(scope="session", autouse=True)
def _libraries(needs):
    needs(importlib.util.find_spec("torch") and importlib.util.find_spec("triton"), "PyTorch and Triton")


@pytest.fixture(scope="module", params=["interpreter", pytest.param("NVIDIA", marks=pytest.mark.gpu)])
def device(request):
    """Part of its name."""
    return request.param
