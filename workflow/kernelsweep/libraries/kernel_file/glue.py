"""The text that is compiled along with a kernel file, so that the file itself needs no edit."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelsweep.libraries.kernel_file.call import POINTERS, SCALARS, Pass
from kernelsweep.libraries.kernel_file.source import KernelSource
from kernelsweep.ops.gemm import Gemm

_WIDTHS = {8: "char", 16: "short", 32: "int", 64: "long"}
_STDINT = "".join(
    f"typedef signed {name} int{bits}_t;\ntypedef unsigned {name} uint{bits}_t;\n"
    for bits, name in _WIDTHS.items()
)
_BUILT_IN = "hip/hip_runtime.h cuda.h cuda_runtime.h device_launch_parameters.h "
_BUILT_IN += "assert.h cassert math.h cmath stddef.h cstddef stdio.h cstdio stdlib.h cstdlib"
# Run-time compilers have the device's part of these headers built in, and cannot read the rest.
_STAND_INS = dict.fromkeys(_BUILT_IN.split(), "\n") | {
    "stdint.h": f"#pragma once\n{_STDINT}typedef unsigned long uintptr_t;\n",
    "cstdint": "#include <stdint.h>\n",
}

# A kernel's parameters as the bits of a number: a leading 1, then, from the last to the first, 1
# for a pointer and 0 for a value. A runtime cannot tell that it was given too few arguments.
_SHAPE = """
template <class> struct ks_pointer { static const int ks_is = 0; };
template <class ks_t> struct ks_pointer<ks_t *> { static const int ks_is = 1; };
template <class> struct ks_shape { static const unsigned long long ks_value = 1; };
template <class ks_t, class... ks_rest> struct ks_shape<void (*)(ks_t, ks_rest...)> {
    static const unsigned long long ks_value =
        2 * ks_shape<void (*)(ks_rest...)>::ks_value + ks_pointer<ks_t>::ks_is;
};
"""


class GpuRequest(NamedTuple):
    """The arguments of `GpuCompiler.compile`."""

    source: str
    entries: list[str]
    folders: Sequence[Path]
    headers: Mapping[str, str]


def gpu_request(
    source: KernelSource, passes: Sequence[Pass], gemm: Gemm, parameters: Mapping[str, str]
) -> GpuRequest:
    entries = [each.entry_for(parameters) for each in passes]
    lines = [source.translation_unit(gemm, parameters, host=False)]
    lines += ['#line 1 "the check of `arguments`"', _SHAPE]
    for entry, each in zip(entries, passes, strict=True):
        bits = "1" + "".join(str(int(name in POINTERS)) for name in reversed(each.arguments))
        message = f"{entry} does not take the arguments {', '.join(each.arguments)}"
        test = f"ks_shape<decltype(&{entry})>::ks_value == {int(bits, 2)}ull"
        lines.append(f"static_assert({test}, {json.dumps(message)});")
    return GpuRequest("\n".join([*lines, ""]), entries, source.folders, _STAND_INS)


def host_entry(only: Pass) -> str:
    """ctypes cannot pass _Float16 or complex values, so arguments go by pointer as on a GPU."""
    types = {x: f"TYPE_{x.upper()} *" if len(x) == 1 else "void *" for x in POINTERS}
    types |= dict.fromkeys(SCALARS, "TYPE_COMPUTE")
    arguments = (f"*({types.get(x, 'long')} *)ks_at[{i}]" for i, x in enumerate(only.arguments))
    call = f"{only.entry}({', '.join(arguments)})"
    return f'\n#line 1 "the call of the kernel"\nvoid ks_entry(void **ks_at) {{ {call}; }}\n'
