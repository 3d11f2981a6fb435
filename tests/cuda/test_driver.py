"""What becomes of each answer of a driver that starts, or does not."""

import ctypes
from types import SimpleNamespace

import pytest

from kerncheck.backends.cuda.backend import CudaBackend
from kerncheck.backends.nvidia import driver
from kerncheck.framework.case.backend import try_device


def backend_whose_driver_answers(name, monkeypatch):
    monkeypatch.setattr(driver, "ctypes", SimpleNamespace(CDLL=lambda library: None))
    monkeypatch.setattr(driver.api, "cuInit", lambda flags: (getattr(driver.api.CUresult, name),))
    return CudaBackend()


def test_a_driver_that_finds_no_gpu_lists_none(monkeypatch):
    assert backend_whose_driver_answers("CUDA_ERROR_NO_DEVICE", monkeypatch).list_devices() == []


def test_a_missing_driver_lists_none(monkeypatch):
    monkeypatch.setattr(driver, "ctypes", SimpleNamespace(CDLL=lambda library: ctypes.CDLL(f"absent-{library}")))
    assert CudaBackend().list_devices() == []


@pytest.mark.parametrize(
    "name", ["CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "CUDA_ERROR_UNKNOWN", "CUDA_ERROR_OUT_OF_MEMORY"]
)
def test_any_other_error_is_a_gpu_that_fails_to_open(monkeypatch, name):
    backend = backend_whose_driver_answers(name, monkeypatch)
    (device,) = backend.list_devices()
    assert name in try_device(backend, device)
