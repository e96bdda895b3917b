import functools
import importlib.util
import os
import shutil

import pytest
from hypothesis import settings

import real_rocm
from harness import require
from kernelsweep import devices
from kernelsweep.base.errors import BadInputError
from rocm_doubles import build_rocm

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@functools.cache
def _why_no_gpu():
    try:
        devices.discover("cuda")
    except BadInputError as error:
        return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and _why_no_gpu():
        pytest.skip(_why_no_gpu())


@pytest.fixture(scope="session", autouse=True)
def _private_cache_and_locks(tmp_path_factory):
    # No test asserts a speed, so parallel test processes need not queue for the device.
    folder = tmp_path_factory.mktemp("machine")
    os.environ["KERNELSWEEP_LOCK_DIR"] = str(folder)
    os.environ["XDG_CACHE_HOME"] = str(folder)
    # OpenBLAS's idle threads would spin for 0.1 s in each of hundreds of processes.
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session", autouse=True)
def rocm(tmp_path_factory):
    """The doubles' folder, or None. hip-python keeps the first library that it looks for, so
    every test has them, and sees no pretend device unless it is marked."""
    os.environ["HIP_VISIBLE_DEVICES"] = ""
    if not (shutil.which("g++") and importlib.util.find_spec("rocm")):
        return None
    folder = tmp_path_factory.mktemp("rocm")
    if real_rocm.is_present():
        real_rocm.build_runtime(folder)
        os.environ["LD_LIBRARY_PATH"] = str(folder / "lib")
    else:
        build_rocm(folder)
    os.environ["ROCM_PATH"] = str(folder)
    return folder


@pytest.fixture(autouse=True)
def _pretend_devices(request, rocm, monkeypatch, tmp_path):
    if request.node.get_closest_marker("real_rocm"):
        require(real_rocm.is_present(), "ROCm's real libraries come with `make test-rocm`")
        monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")
        monkeypatch.setenv("DOUBLE_LAUNCHES", str(tmp_path / "launches.jsonl"))
        real_rocm.as_chip(monkeypatch, "gfx90a")
    if request.node.get_closest_marker("rocm_double"):
        require(rocm, "the doubles of ROCm need g++ and hip-python")
        monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0,1")


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
