"""GEMM on rocBLAS, whose solutions go by signed indices that belong to one build."""

import ctypes
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_int32

from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.devices import rocm
from kernelsweep.devices.base import Device, Launch, round_up
from kernelsweep.devices.gpu import Gpu
from kernelsweep.libraries.base import (
    WORKSPACE,
    Addresses,
    Catalogue,
    Library,
    LibrarySpec,
    Solution,
)
from kernelsweep.libraries.builds import build_of
from kernelsweep.libraries.candidates import Candidates, asked_first
from kernelsweep.libraries.gemms import plain_gemm
from kernelsweep.libraries.rocblas import api, backends
from kernelsweep.libraries.tensile.candidates import describe
from kernelsweep.libraries.tensile.files import files_of
from kernelsweep.libraries.tensile.name_table import NameTable
from kernelsweep.libraries.tensile.names import structure_in
from kernelsweep.ops.base import Problem, Scalars
from kernelsweep.ops.gemm import Gemm

_DEFAULT = "default"
_TYPES = {"f16": "f16_r", "f32": "f32_r", "tf32": "f32_r", "f64": "f64_r", "bf16": "bf16_r"}
_TYPES |= {"c64": "f32_c", "c128": "f64_c", "i8": "i8_r", "i32": "i32_r"}
_OPERATIONS = {"N": "none", "T": "transpose", "C": "conjugate_transpose"}
_FLAGS, _ALGORITHMS = api.ENUMS["gemm_flags"], api.ENUMS["gemm_algo"]
_SCRATCH_MARGIN = 2**16
_BEFORE_INDEX = re.compile(r"^MT\w+?_(?=index_)")
"""What a label has in front of the name."""


class RocBlas(Library):
    variables = ("ROCBLAS_", "HIPBLASLT_", "TENSILE_")
    device: Gpu

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        assert isinstance(device, Gpu)
        self.calls = api.load(spec.path or rocm.library_path("rocblas"))
        self.version = f"rocBLAS {api.version(self.calls)}"
        chip, backend = device.compiler.chip, os.environ.get(backends.VARIABLE)
        self._has_hipblaslt = api.has_hipblaslt_backend(self.calls)
        if backend == "1" and not self._has_hipblaslt:
            raise UnsupportedError(f"this build of {self.version} has no hipBLASLt backend")
        self._counts_up = backends.tensile_counts_up(self.version, chip, backend)
        self.build = build_of("rocblas", self.calls.path, chip)
        self._create_handle()
        self.by_type = functools.cache(self._list_by_type)

    def _create_handle(self) -> None:
        self.handle = self.calls.create("create_handle")
        self._settings: tuple[object, ...] = (None, None, api.MATH_MODES["default_math"])

    def forget_state(self) -> None:
        # Its handle holds one of hipBLASLt's, with the flags that split-K kernels share.
        if self._has_hipblaslt:
            self.calls.destroy_handle(self.handle)
            self._create_handle()

    @functools.cached_property
    def _name_table(self) -> NameTable:
        return NameTable(
            files_of("rocblas", self.calls.path, self.device.compiler.chip, os.environ)
        )

    def tensile_name(self, index: int) -> str:
        """rocBLAS has no call for it. Empty for the default, and for the hipBLASLt backend's."""
        number = backends.tensile_index(index, counts_up=self._counts_up)
        return "" if number is None else self._name_table.get(number)

    def configure(self, stream: int, workspace: tuple[int, int], math_mode: int) -> None:
        """These belong to the handle, which problems share, and not to a call."""
        if (wanted := (stream, workspace, math_mode)) != self._settings:
            if stream != self._settings[0]:
                self.calls.set_stream(self.handle, stream)
            if math_mode != self._settings[2]:
                self.calls.set_math_mode(self.handle, math_mode)
            self.calls.set_workspace(self.handle, *workspace)
            self._settings = wanted

    def _list_by_type(self, types: tuple[int, ...], _math_mode: int) -> list[int]:
        # There is no variant for strided batches; this one serves them too.
        function = self.calls.gemm_ex_get_solutions_by_type
        return _indices(functools.partial(function, self.handle, *types))

    def open(self, problem: Problem) -> Catalogue:
        gemm = plain_gemm(problem, "rocBLAS")
        a, b, c, d, _ = gemm.types
        if any(t.name not in _TYPES for t in gemm.types) or a is not b or c is not d:
            raise UnsupportedError(f"rocBLAS has no GEMM for {gemm.types}")
        if gemm.batch_mode == "pointers":
            raise UnsupportedError("rocBLAS is not run on arrays of pointers")
        lds = (at.ld for at in gemm.layouts.values())
        if max(gemm.m, gemm.n, gemm.k, gemm.batch, *lds) >= 2**31:
            raise UnsupportedError("rocBLAS lists solutions only for sizes that fit 32 bits")
        return _Indices(self, gemm)


def _indices(ask: Callable[..., int]) -> list[int]:
    count = c_int32()
    ask(_FLAGS["none"], None, ctypes.byref(count))
    indices = (c_int32 * count.value)()
    if count.value:
        ask(_FLAGS["none"], indices, ctypes.byref(count))
    # Newer releases pad the list with 0, which means the default. Its order is that of addresses.
    return sorted(set(indices) - {0}, key=abs)


class _Indices(Catalogue):
    def __init__(self, library: RocBlas, gemm: Gemm) -> None:
        self._library, self._gemm = library, gemm
        self._types = [api.ENUMS["datatype"][_TYPES[dtype.name]] for dtype in gemm.types]
        tf32 = gemm.types.a.name == "tf32"
        self._math_mode = api.MATH_MODES["xf32_xdl_math_op" if tf32 else "default_math"]
        self._function = "gemm_ex" if gemm.batch == 1 else "gemm_strided_batched_ex"

    def _arguments(self, addresses: Addresses, scalars: Scalars, index: int) -> list[object]:
        """From after the handle to the algorithm."""
        gemm, strided = self._gemm, self._gemm.batch != 1
        a, b, c, d = (
            [addresses[gemm.output if x == "d" else x], dtype, at.ld, *[at.stride] * strided]
            for (x, at), dtype in zip(gemm.layouts.items(), self._types[:4], strict=True)
        )
        alpha, beta = (gemm.types.compute.scalar(scalars[x]).tobytes() for x in ("alpha", "beta"))
        return [
            *(api.ENUMS["operation"][_OPERATIONS[op]] for op in gemm.trans),
            *(gemm.m, gemm.n, gemm.k, alpha, *a, *b, beta, *c, *d, *[gemm.batch] * strided),
            self._types[4],
            _ALGORITHMS["solution_index" if index else "standard"],
        ]

    def _configuration(self, addresses: Addresses) -> Callable[[], None]:
        # rocBLAS takes a size of 0 as leave to allocate for itself; it cannot use one byte.
        workspace = addresses[WORKSPACE], max(1, self._gemm.workspace)
        stream = self._library.device.stream
        return functools.partial(self._library.configure, stream, workspace, self._math_mode)

    @contextmanager
    def _scratch(self) -> Iterator[Addresses]:
        """Real memory for calls that should launch nothing.

        With its hipBLASLt backend, rocBLAS 4.3 ignores the flag for the index check, and launches.
        """
        sizes = {t.name: t.nbytes for t in self._gemm.tensors} | {WORKSPACE: self._gemm.workspace}
        offsets, end = {}, _SCRATCH_MARGIN
        for name, nbytes in sizes.items():
            offsets[name], end = end, end + round_up(nbytes + 1, _SCRATCH_MARGIN)
        buffer = self._library.device.allocate(end)
        try:
            addresses = {name: buffer.address + offset for name, offset in offsets.items()}
            self._configuration(addresses)()
            yield addresses
        finally:
            buffer.free()

    @functools.cached_property
    def _own_scalars(self) -> Scalars:
        """Some solutions hold only for an alpha or a beta of 1 or 0."""
        return self._gemm.scalars(0)

    @functools.cached_property
    def _by_problem(self) -> dict[str, int]:
        function = getattr(self._library.calls, f"{self._function}_get_solutions")
        with self._scratch() as addresses:
            arguments = self._arguments(addresses, self._own_scalars, index=1)
            return _named(_indices(functools.partial(function, self._library.handle, *arguments)))

    @functools.cached_property
    def _by_type(self) -> dict[str, int]:
        a, _, _, d, compute = self._types
        with self._scratch():
            return _named(self._library.by_type((a, d, compute), self._math_mode))

    def heuristic(self) -> list[str]:
        self._check(0)
        return [_DEFAULT]

    def promising(self) -> list[str]:
        return list(self._by_problem)

    def all(self) -> list[str]:
        # With an empty output rocBLAS returns at once, and every index would seem to pass.
        empty = 0 in (self._gemm.m, self._gemm.n, self._gemm.batch)
        return [] if empty else list(self._by_problem | self._by_type)

    def candidates(self, asked: Sequence[str]) -> Candidates | None:
        indices = {_DEFAULT: 0} | self._by_problem
        names = {x: self._library.tensile_name(indices[x]) for x in asked_first([*indices], asked)}
        return describe(names, self._gemm, self._library.device.multiprocessors)

    def _check(self, index: int) -> None:
        try:
            with self._scratch() as addresses:
                self._bind(index, addresses, self._own_scalars, _FLAGS["check_solution_index"])()
        except LibraryError as error:
            # Some releases' hipBLASLt backend says this of an index that does not fit the problem.
            if index and str(error).endswith("internal_error"):
                raise UnsupportedError(f"{error} from the index check") from None
            # It takes a solution's workspace out of ours before it asks whether the solution fits.
            if index and str(error).endswith("memory_error"):
                limit = f"the limit of {self._gemm.workspace:,} bytes"
                raise UnsupportedError(f"it needs more workspace than {limit}") from None
            raise

    def prepare(self, name: str) -> Solution:
        name = _BEFORE_INDEX.sub("", name)
        index = 0 if name == _DEFAULT else self._by_problem.get(name) or self._by_type.get(name)
        # Not just any number: some releases run the default for every negative index.
        if index is None:
            raise UnsupportedError("rocBLAS lists no such solution; they are named like index_-12")
        if index:
            self._check(index)
        structure = structure_in(self._library.tensile_name(index))
        return Solution(
            functools.partial(self._bind, index),
            # It does not say what a solution needs, so each is lent all that the problem allows.
            self._gemm.workspace,
            index=index,
            tile=structure.tile if structure else None,
            label=structure.label(name) if structure else None,
        )

    def _bind(
        self, index: int, addresses: Addresses, scalars: Scalars, flags: int = _FLAGS["none"]
    ) -> Launch:
        configure, library = self._configuration(addresses), self._library
        function = getattr(library.calls, self._function)
        arguments = *self._arguments(addresses, scalars, index), index, flags

        def launch() -> None:
            configure()
            function(library.handle, *arguments)

        return launch


def _named(indices: list[int]) -> dict[str, int]:
    return {f"index_{index}": index for index in indices}
