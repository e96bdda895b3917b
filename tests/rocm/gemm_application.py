"""An application that calls each GEMM once: `LIBRARY PATH`, with a problem's key per input line.

A key may follow the word `typed`, for rocblas_sgemm and its kin in place of rocblas_gemm_ex.
"""

import ctypes
import sys
from contextlib import suppress
from ctypes import c_int64, c_void_p

from kernelsweep import devices
from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.libraries import open_library
from kernelsweep.libraries.base import WORKSPACE, LibrarySpec
from kernelsweep.libraries.rocblas import api
from kernelsweep.ops import problem_from_key

_LETTERS = {"f16": "h", "f32": "s", "tf32": "s", "f64": "d", "c64": "c", "c128": "z"}
_TYPES = {"c64": "f32_c", "c128": "f64_c", "tf32": "f32_r"}
_OPERATIONS = dict(zip("NTC", api.ENUMS["operation"].values(), strict=True))


def call_rocblas(library, handle, gemm, addresses, *, typed):
    """Not through kernelsweep's adapter, which has only two of these twelve forms."""
    pointers = gemm.batch_mode == "pointers"
    strided = gemm.batch != 1 and not pointers

    def datatype(dtype):
        return api.ENUMS["datatype"][_TYPES.get(dtype.name, f"{dtype.name}_r")]

    def matrix(x):
        at, address = gemm.layouts[x], c_void_p(addresses[gemm.output if x == "d" else x])
        kind = [] if typed else [datatype(getattr(gemm.types, x))]
        return [address, *kind, at.ld, *[c_int64(at.stride)] * strided]

    alpha, beta = (gemm.types.compute.scalar(x).tobytes() for x in (gemm.alpha, gemm.beta))
    arguments = [handle, *(_OPERATIONS[op] for op in gemm.trans), gemm.m, gemm.n, gemm.k]
    arguments += [alpha, *matrix("a"), *matrix("b"), beta, *matrix("c")]
    arguments += [] if typed else matrix("d")
    arguments += [gemm.batch] * (pointers or strided)
    arguments += [] if typed else [datatype(gemm.types.compute), 0, 0, 0]
    name = f"gemm{'_strided' * strided}{'_batched' * (pointers or strided)}"
    name = _LETTERS[gemm.types.a.name] + name if typed else f"{name}_ex"
    assert not library.rocblas_set_math_mode(handle, int(gemm.types.a.name == "tf32"))
    status = library[f"rocblas_{name}"](*arguments)
    assert not status, f"{gemm.key}: status {status}"


def call_hipblaslt(library, gemm, addresses):
    """gfx90a has no kernel for fp8 or for scales, but a call is logged before it is looked at."""
    catalogue = library.open(gemm)
    found = catalogue.ask_heuristic(1)
    if not found:
        found = library.open(problem_from_key("gemm 8x8x8 TN f16")).ask_heuristic(1)
    with suppress(UnsupportedError, LibraryError):
        algo = ctypes.addressof(found[0].algo)
        catalogue.bind(algo, gemm.workspace, addresses, gemm.scalars(0))()


def main(name, path):
    device = devices.open_device(devices.discover("hip")[0])
    if name == "rocblas":
        rocblas, handle = ctypes.CDLL(path), c_void_p()
        assert not rocblas.rocblas_create_handle(ctypes.byref(handle))
    else:
        library = open_library(LibrarySpec(name, name, path), device)
    for line in sys.stdin:
        gemm = problem_from_key(line.removeprefix("typed "))
        sizes = {t.name: t.nbytes for t in gemm.tensors} | {WORKSPACE: gemm.workspace}
        buffers = {x: device.allocate(nbytes) for x, nbytes in sizes.items()}
        addresses = {x: buffer.address for x, buffer in buffers.items()}
        if name == "rocblas":
            call_rocblas(rocblas, handle, gemm, addresses, typed=line.startswith("typed "))
        else:
            call_hipblaslt(library, gemm, addresses)
        for buffer in buffers.values():
            buffer.free()
    if name == "rocblas":
        # It writes its profile only now.
        assert not rocblas.rocblas_destroy_handle(handle)


if __name__ == "__main__":
    main(*sys.argv[1:])
