"""The text that is compiled along with a kernel file, so that the file itself needs no edit."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelsweep.libraries.kernel_file.call import POINTERS, SCALARS, Pass
from kernelsweep.libraries.kernel_file.source import KernelSource
from kernelsweep.ops.gemm import Gemm

# hiprtc 6 has these built in, and a typedef may be repeated only with the very same type.
_WIDTHS = {8: "char", 16: "short", 32: "int", 64: "KS_LONG"}
_STDINT = "#ifdef __HIP__\n#define KS_LONG long long\n#else\n#define KS_LONG long\n#endif\n"
_STDINT += "".join(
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

# A runtime copies arguments' bytes blindly. A kernel's parameters are therefore matched against a
# letter each: p for a pointer, s for the type of alpha and beta, and i for an integer.
_SHAPE = """
template <class, class> constexpr bool ks_same = false;
template <class ks_t> constexpr bool ks_same<ks_t, ks_t> = true;
template <class> constexpr bool ks_pointer = false;
template <class ks_t> constexpr bool ks_pointer<ks_t *> = true;
template <class ks_t> constexpr char ks_letter =
    ks_pointer<ks_t> ? 'p' : ks_same<ks_t, float> || ks_same<ks_t, double> ? 'f' : 'i';
template <class, char...> constexpr bool ks_takes = false;
template <> constexpr bool ks_takes<void (*)()> = true;
template <class ks_t, class... ks_rest, char ks_first, char... ks_others>
constexpr bool ks_takes<void (*)(ks_t, ks_rest...), ks_first, ks_others...> =
    (ks_first == 's' ? ks_same<ks_t, TYPE_COMPUTE> : ks_first == ks_letter<ks_t>) &&
    ks_takes<void (*)(ks_rest...), ks_others...>;
"""
_LETTERS = dict.fromkeys(POINTERS, "'p'") | dict.fromkeys(SCALARS, "'s'")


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
        letters = ", ".join(_LETTERS.get(name, "'i'") for name in each.arguments)
        message = f"{entry} does not take the arguments {', '.join(each.arguments)}"
        message += f" (with alpha and beta in {gemm.types.compute.name})"
        test = f"ks_takes<decltype(&{entry}), {letters}>"
        lines.append(f"static_assert({test}, {json.dumps(message)});")
    return GpuRequest("\n".join([*lines, ""]), entries, source.folders, _STAND_INS)


def host_entry(only: Pass) -> str:
    """ctypes cannot pass _Float16 or complex values, so arguments go by pointer as on a GPU."""
    types = {x: f"TYPE_{x.upper()} *" if len(x) == 1 else "void *" for x in POINTERS}
    types |= dict.fromkeys(SCALARS, "TYPE_COMPUTE")
    arguments = (f"*({types.get(x, 'long')} *)ks_at[{i}]" for i, x in enumerate(only.arguments))
    call = f"{only.entry}({', '.join(arguments)})"
    lines = [
        '#pragma GCC diagnostic error "-Wint-conversion"',
        '#line 1 "the call of the kernel"',
        f"void ks_entry(void **ks_at) {{ {call}; }}",
    ]
    return "\n".join(["", *lines, ""])
