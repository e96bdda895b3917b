"""`kernelsweep doctor`: what was found, what is missing and how to get it."""

import importlib.metadata
import platform
from pathlib import Path

from kernelsweep import devices
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.driver.lease import lease
from kernelsweep.driver.survey import identify, require_guard_pages
from kernelsweep.errors import RunError, UnsupportedError
from kernelsweep.libraries import LIBRARIES, vendor_libraries
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.libraries.kernel_file.host_compiler import HostCompiler

_FOR_REPORTS = ("duckdb", "polars", "scipy", "jinja2")


def _line(state: str, what: str, text: str) -> None:
    print(f"{state:8}{what:14}{text}", flush=True)


def examine() -> bool:
    """Whether all that is present works."""
    _line(
        "found",
        "python",
        f"{platform.python_version()} on {platform.system()} {platform.machine()}",
    )
    for package in ("kernelsweep", "snakemake", *_FOR_REPORTS):
        try:
            _line("found", package, importlib.metadata.version(package))
        except importlib.metadata.PackageNotFoundError:
            use = "only reports need it; " if package in _FOR_REPORTS else ""
            _line("missing", package, f"{use}pip install {package}")
    try:
        _line("found", "C compiler", HostCompiler().version)
    except UnsupportedError as error:
        _line("missing", "C compiler", f"{error}, or install gcc; only kernel files need it")
    if Path("/dev/kfd").exists():
        _line("missing", "device hip", "an AMD GPU is present, but this release cannot use it")

    healthy = True
    for kind in devices.DEVICES:
        try:
            found = devices.device_class(kind).discover()
        except UnsupportedError as error:
            _line("missing", f"device {kind}", str(error))
            continue
        for info in found:
            driver = f", driver {info.driver}" if info.driver else ""
            _line(
                "found",
                f"device {kind}",
                f"{info.model}, {info.memory_bytes / 2**30:.0f} GiB{driver}",
            )
        healthy &= _examine_device(found)
    return healthy


def _examine_device(found: list[DeviceInfo]) -> bool:
    with lease(found, lambda: print("Waiting: a run is using the device.")) as (info, held):
        try:
            require_guard_pages(info, held)
        except (RunError, UnsupportedError) as error:
            _line("BROKEN", "  guard pages", str(error))
            return False
        _line("found", "  guard pages", "a read one byte outside faults, front and back")
        for name in vendor_libraries(info.kind):
            try:
                _line(
                    "found",
                    f"  {name}",
                    identify(info, LibrarySpec(name, name), held).identity["version"],
                )
            except UnsupportedError as error:
                _line("missing", f"  {name}", f"{error}; {LIBRARIES[name].how_to_get}")
    return True
