"""The checker for ops that are a matrix product: exact probes, and a worst-case bound."""

import cmath
from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from kernelsweep.data.dtypes import F4_PAIRS
from kernelsweep.data.expected import Expected
from kernelsweep.data.fill import generator
from kernelsweep.data.modes import RANDOM_SIGN_INIT_MODES, Init
from kernelsweep.data.recipes import Given, Recipe
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import Data, DeviceReference, Problem, Scalars
from kernelsweep.ops.contraction import block_data, probes, reference
from kernelsweep.ops.contraction.definition import Contraction
from kernelsweep.ops.contraction.epilogue import SCALES

if TYPE_CHECKING:
    from kernelsweep.devices.base import Device, Source


_MOST_PAIRS = 2**29
"""A GPU makes fp4 in scratch memory of twice its size, and then packs it."""


class ContractionProblem(Problem):
    operands: ClassVar = ("a", "b", "c", "d", "bias")

    @property
    @abstractmethod
    def contraction(self) -> Contraction: ...

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.contraction.all_tensors

    @property
    def flops(self) -> int:
        gemm = self.contraction
        per_term = 8 if gemm.types.a.kind == "complex" else 2 * gemm.types.a.lanes
        return per_term * gemm.m * gemm.n * gemm.k * gemm.batch

    @property
    def bytes_moved(self) -> int:
        gemm = self.contraction
        touched = [gemm.tensor(x) for x in ("abd" if gemm.beta == 0 else "abcd")]
        return sum(t.elements * t.dtype.size for t in (*touched, *gemm.epilogue_tensors))

    def scalars(self, seed: int) -> Scalars:
        return self.contraction.drawn_scalars(seed)

    def case_data(self, init: Init, seed: int) -> Data:
        random_signs = {init.mode("a"), init.mode("b")} <= RANDOM_SIGN_INIT_MODES
        return replace(super().case_data(init, seed), random_signs=random_signs)

    def case_recipe(self, tensor: Tensor, init: Init, seed: int) -> Recipe:
        gemm, name = self.contraction, tensor.name
        if name not in SCALES and tensor.dtype is not F4_PAIRS:
            return super().case_recipe(tensor, init, seed)
        rng = generator(seed, self.data_key, name)
        if name not in SCALES:
            return block_data.case_pairs(gemm, name, init.mode(name), rng)
        # An init mode is for the data. As a scale, Zero or NaN would hide all of it.
        if name[-1] in gemm.blocks:
            return block_data.case_scales(tensor, rng)
        return Given(rng.uniform(0.25, 1, tensor.shape).astype("f4"))

    @property
    def probes(self) -> tuple[str, ...]:
        return probes.names(self.contraction)

    def probe(self, name: str, seed: int) -> Data:
        return probes.build(self.contraction, name, seed)

    def with_own_scalars(self, data: Data, seed: int) -> Data:
        return probes.with_c(self.contraction, super().with_own_scalars(data, seed), seed)

    def narrow_scalars(self, scalars: Scalars) -> Scalars:
        return probes.narrow_scalars(self.contraction, scalars)

    def narrow_probe(self, scalars: Scalars, seed: int) -> Data:
        return probes.cancelling(self.contraction, scalars, seed)

    def expected(self, data: Data, *, loose: bool, blas: bool) -> dict[str, Expected]:
        return {
            self.contraction.output: reference.expected(
                self.contraction, data, loose=loose, blas=blas
            )
        }

    @property
    def is_checked_on_gpu(self) -> bool:
        pairs = sum(t.elements for t in self.tensors if t.dtype is F4_PAIRS)
        finite = all(map(cmath.isfinite, self.scalars(0).values()))
        return self.contraction.suits_a_gpu and finite and pairs <= _MOST_PAIRS

    @property
    def reference_sources(self) -> tuple["Source", ...]:
        from kernelsweep.ops.contraction.device_reference import source

        return (source,)

    def device_reference(self, device: "Device", data: Data) -> DeviceReference | None:
        # Late, since planning does not need it.
        from kernelsweep.ops.contraction.device_reference import reference_on

        return reference_on(self.contraction, device, data)
