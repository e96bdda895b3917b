"""Kernelsweep's own kernels are compiled once, beside other work where the cache allows that."""

import tempfile

import pytest

from kernelsweep import devices
from kernelsweep.devices import compiler
from kernelsweep.ops import problem_from_key

pytestmark = pytest.mark.rocm_double


@pytest.mark.slow
@pytest.mark.parametrize(("cache", "ahead"), [("folder", 2), ("file/folder", 0)])
def test_each_source_is_compiled_once(monkeypatch, tmp_path, cache, ahead):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    compiled, real = [], compiler.run_compiler
    monkeypatch.setattr(
        compiler, "run_compiler", lambda *x, **y: compiled.append(x) or real(*x, **y)
    )
    [source] = problem_from_key("gemm 5x4x3 NN f32").reference_sources
    device = devices.open_device(devices.discover("hip")[0])
    with device.starting():
        with device.compiling(device.info, [source]):
            pass
        if not ahead:
            assert not compiled
    assert len(compiled) == max(1, ahead)
    device.kernel("finish", source)
    device.kernel("inspect")
    assert len(compiled) == 2
