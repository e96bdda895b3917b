"""Debian's rocBLAS, hipBLASLt and MIOpen over the double of the HIP runtime: `make test-rocm`.

Their kernels are logged and not run, so every check of them says `wrong`.
"""

import json
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

from rocm_doubles import RUNTIME_SOURCES, SOURCES, build_hiprtc, build_library

LIB = Path("/usr/lib/x86_64-linux-gnu")
FILES = {
    "rocblas": LIB / "librocblas.so",
    "rocblas-6.4": LIB / "librocblas.so.4",
    "hipblaslt": LIB / "libhipblaslt.so",
    "miopen": LIB / "libMIOpen.so",
}
COMPUTE_UNITS = {"gfx90a": 104, "gfx942": 304, "gfx1201": 32}
"""Those of an MI210, an MI300X and an RX 9070 XT, which the libraries' databases know."""
_WRAPPED = ["ModuleLoadData", "ModuleGetFunction", "GetDevicePropertiesR0600", "DeviceGetAttribute"]


def _output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def build_runtime(rocm):
    """Into a folder that has no library of ROCm's, so that those are found in /usr."""
    lib = rocm / "lib"
    lib.mkdir(parents=True)
    imports = _output("nm", "-D", "--undefined-only", *FILES.values())
    wanted = dict(re.findall(r"(\w+)@(hip_[\d.]+)", imports))
    needed = re.findall(r"\[(libamdhip64\.so\.\d+)\]", _output("readelf", "-d", *FILES.values()))

    foreign = rocm / "foreign.o"
    source = SOURCES / "hip_foreign_code.c"
    _output("gcc", "-O1", "-fPIC", "-D__HIP_PLATFORM_AMD__", "-c", source, "-o", foreign)
    sources = "".join(each.read_text() for each in (source, *RUNTIME_SOURCES))
    # The libraries bind every symbol when they load. A call of one that we lack must be loud.
    lacking = [x for x in wanted if not re.search(rf"\b{x.removesuffix('R0600')}\(", sources)]
    stubs = (
        f'void {x}(void) {{ fputs("the double lacks {x}\\n", stderr), abort(); }}' for x in lacking
    )
    (rocm / "stubs.c").write_text("\n".join(["#include <stdio.h>\n#include <stdlib.h>", *stubs]))
    by_version = defaultdict(list)
    for name, version in wanted.items():
        by_version[version].append(name)
    script = (f"{version} {{ global: {'; '.join(x)}; }};\n" for version, x in by_version.items())
    (rocm / "versions").write_text("".join(script))

    build_library(
        *(lib / "libamdhip64.so", rocm, *RUNTIME_SOURCES, foreign, rocm / "stubs.c"),
        *(f"-Dhip{name}=host_hip{name}" for name in _WRAPPED),
        f"-Wl,--version-script={rocm / 'versions'},-soname,{max(needed)}",
    )
    for name in set(needed):
        (lib / name).symlink_to("libamdhip64.so")
    build_hiprtc(rocm)


def is_present():
    return "REAL_ROCM" in os.environ


def as_chip(monkeypatch, chip):
    """For processes that start from now on."""
    monkeypatch.setenv("DOUBLE_CHIP", chip)
    monkeypatch.setenv("DOUBLE_CUS", str(COMPUTE_UNITS[chip]))


def take_launches():
    """Since the last call, each a `kernel`'s name, its `grid` in blocks, and its `buffers`."""
    path = Path(os.environ["DOUBLE_LAUNCHES"])
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return list(map(json.loads, lines))
