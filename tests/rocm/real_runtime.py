"""Building the double of the HIP runtime so that the real libraries link to it."""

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
_WRAPPED = "ModuleLoadData ModuleGetFunction GetDevicePropertiesR0600 DeviceGetAttribute".split()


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
    stubs = (f'void {x}(void) {{ fputs("the double lacks {x}\\n", stderr), abort(); }}' for x in lacking)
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
