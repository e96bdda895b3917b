"""Which of ROCm's files are loaded, where a machine has several or only some."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from exporting import pytorch
from harness import gemm, kernelsweep, write_sweep
from kernelsweep import devices
from kernelsweep.base.errors import UnsupportedError
from kernelsweep.devices.hip_runtime import VARIABLE
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.store.environment import Description
from kernelsweep.store.plan import Plan
from kernelsweep.store.run import Run
from kernelsweep.tuner.discovery import identify
from rocm_doubles import RUNTIME_SOURCES, build_library

pytestmark = pytest.mark.rocm_double

# As TheRock's: no rocblas, miopen in lower case, and no clean error for a wheel that is missing.
ROCM_SDK = """
from pathlib import Path
_KNOWN = {"amdhip64": "core/lib/libamdhip64", "hiprtc": "core/lib/libhiprtc"}
_KNOWN |= {"hipblaslt": "libraries/lib/libhipblaslt", "miopen": "libraries/lib/libMIOpen"}
def find_libraries(name):
    if name not in _KNOWN:
        raise ModuleNotFoundError(f"Unknown rocm library '{name}'")
    if not (found := sorted(Path(__file__).parent.glob(f"{_KNOWN[name]}.so*"))):
        raise UnboundLocalError("py_module")
    return found[:1]
"""
# It starts as a ROCm build does, and says which runtime it has loaded as its version.
TORCH = """
import ctypes
from unittest.mock import MagicMock
ctypes.CDLL(__version__ := {runtime!r})
version = MagicMock(git_version="")
__config__ = MagicMock(show=str)
def __getattr__(name):
    return object if name == "Tensor" else MagicMock()
"""


def python(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def touched(folder, *names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        Path(folder, name).touch()
    return Path(folder).absolute()


@pytest.fixture(scope="module")
def wheels(rocm, tmp_path_factory):
    """TheRock's layout, with versioned names only. It is HIP 7, and the system's is HIP 6."""
    root = tmp_path_factory.mktemp("wheels") / "rocm_sdk"
    core, libraries = touched(root / "core/lib"), touched(root / "libraries/lib")
    (root / "__init__.py").write_text(ROCM_SDK)
    runtime = core / "libamdhip64.so"
    build_library(
        runtime, rocm, *RUNTIME_SOURCES, "-DVERSION=70900000", "-Wl,-soname,libamdhip64.so"
    )
    runtime.rename(core / "libamdhip64.so.7")
    shutil.copy(rocm / "lib/libhiprtc.so", core / "libhiprtc.so.7")
    for name, number in (("rocblas", 5), ("hipblaslt", 1), ("MIOpen", 1)):
        shutil.copy(rocm / f"lib/lib{name}.so", libraries / f"lib{name}.so.{number}")
    return root


def test_versioned_names_are_found_and_the_plain_one_comes_first(monkeypatch):
    from kernelsweep.devices import rocm

    first = touched("first", "libone.so.4", "libone.so.10", "libone.so.10.2", "libone.so.11.txt")
    second = touched("second", "libone.so.12", "libtwo.so", "libthree.so")
    touched("first", "libtwo.so.3")
    root = touched("root/lib", "libthree.so.1").parent
    cached = touched("cached", "libfour.so.2") / "libfour.so.2"
    Path("cache").write_bytes(b"\xff\0libfour.so.2\0" + bytes(cached) + b"\0")
    monkeypatch.setattr(rocm, "_LOADER_CACHE", Path("cache"))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{first}::{second}")
    monkeypatch.setenv("ROCM_PATH", str(root))
    found = [Path(rocm.library_path(x)) for x in ("one", "two", "three", "four", "five")]
    assert found == [
        *(first / "libone.so.10", second / "libtwo.so", root / "lib/libthree.so.1"),
        *(cached, Path("libfive.so")),
    ]


def test_the_systems_headers_serve_only_a_runtime_that_has_none(monkeypatch):
    from kernelsweep.devices import rocm

    root, system = touched("root/lib", "libamdhip64.so").parent, touched("usr/include")
    monkeypatch.setenv("ROCM_PATH", str(root))
    monkeypatch.setattr(rocm, "_SYSTEM_HEADERS", system)
    assert rocm.include_folder() == root / "include"
    touched(system / "hip")
    assert rocm.include_folder() == system
    touched(root / "include/rocblas")
    assert rocm.include_folder() == root / "include"


def test_the_wheels_libraries_go_with_the_wheels_runtime(wheels, rocm):
    code = f"""
from kernelsweep import devices
from kernelsweep.libraries import LibrarySpec, open_library
device = devices.open_device(devices.discover("hip")[0])
for name in ("rocblas", "hipblaslt", "miopen"):
    open_library(LibrarySpec(name, name), device)
mapped = set(open("/proc/self/maps").read().split())
print(*(x for x in mapped if x.startswith({(str(wheels), str(rocm))})))
"""
    files = python(code, PYTHONPATH=os.pathsep.join([str(wheels.parent), *sys.path]))
    expected = [wheels / "core/lib/libamdhip64.so.7", *wheels.glob("libraries/lib/*")]
    assert sorted(map(Path, files)) == sorted(expected)


def test_the_systems_library_is_not_taken_for_a_wheel_that_is_missing(wheels, monkeypatch):
    shutil.copytree(wheels, "site/rocm_sdk", ignore=shutil.ignore_patterns("libraries"))
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    with pytest.raises(UnsupportedError, match=r"wheels, which have no librocblas\.so here; pip"):
        identify(devices.discover("hip")[0], LibrarySpec("rocblas", "rocblas"))


def test_pytorch_runs_on_its_own_runtime_and_a_second_one_is_refused(rocm, monkeypatch):
    def with_runtime_in(folder):
        runtime = shutil.copy(rocm / "lib/libamdhip64.so", touched(folder))
        (touched("site/torch") / "__init__.py").write_text(TORCH.format(runtime=runtime))
        return runtime

    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    device, spec = devices.discover("hip")[0], LibrarySpec("pytorch", "pytorch")
    elsewhere = with_runtime_in("elsewhere")
    with pytest.raises(UnsupportedError, match=f"second HIP runtime .*{elsewhere}.*{VARIABLE}"):
        identify(device, spec)
    bundled = with_runtime_in("site/torch/lib")
    assert identify(device, spec).identity["version"] == bundled


def test_an_application_keeps_the_runtime_that_it_has_loaded(wheels):
    runtime = str(wheels / "core/lib/libamdhip64.so.7")
    code = f"""
import ctypes
from kernelsweep.devices import discover, hip_runtime
ctypes.CDLL({runtime!r})
print(discover("hip")[0].driver.split()[-1], *hip_runtime.loaded())
"""
    assert python(code) == ["7.9.0", runtime]


@pytest.mark.parametrize("has_rocm", [True, False])
def test_a_run_takes_the_runtime_of_a_target_with_wheels(wheels, has_rocm, monkeypatch):
    if not has_rocm:
        monkeypatch.setenv("ROCM_PATH", str(touched("nothing")))
    runtime = wheels / "core/lib/libamdhip64.so.7"
    target = pytorch({"rocblas": wheels / "libraries/lib/librocblas.so.5", "hip": runtime})
    write_sweep(device="auto", problems=[gemm(workspace="8KiB")])
    python(f"""
from kernelsweep.jobs.invocation import Invocation, Settings
Invocation(Settings("sweep.yaml", "tuned", target={target!r}), dry=False).commit()
""")
    environment = Description.read(Run("tuned")).environment
    assert environment.device["driver"].endswith("HIP 7.9.0")
    assert environment.libraries["rocblas"][VARIABLE] == str(runtime)
    if not has_rocm:
        # A record's command. Its checks need hiprtc, of which there is only the target's.
        monkeypatch.setenv("XDG_CACHE_HOME", str(touched("cache")))
        options = shlex.split(Plan.read(Run("tuned")).request.commands["rocblas"])
        check = "--solution", "default", "--probe", "exact"
        told = kernelsweep("driver", "gemm 4x4x4 NN f32 workspace=8KiB", *options, *check)
        assert "default: ok" in told.stdout
