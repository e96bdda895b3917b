import functools
import os

import pytest
from hypothesis import settings

from kernelsweep import devices
from kernelsweep.errors import BadInputError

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
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
