"""An operand as it is stored: divided by its block scales, and for fp4 packed in pairs."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from kernelsweep.data.dtypes import F4, Array
from kernelsweep.data.recipes import Pattern, Recipe
from kernelsweep.data.tensor import Tensor, packed_strides
from kernelsweep.devices.arguments import type_words, words
from kernelsweep.devices.gpu import DeviceRecipe, Gpu
from kernelsweep.devices.sources import kernel_source
from kernelsweep.ops.contraction.definition import Contraction


def source() -> str:
    return kernel_source("types.h", "elements.h", "quantise.h")


@dataclass(frozen=True)
class Quantised(DeviceRecipe):
    gemm: Contraction
    x: str
    numbers: Recipe
    """In the shape and type of `gemm.numbers(x)`."""
    exponents: Array | None = None
    """Of the power of two that each block is divided by, as int8 in the shape of its scales."""

    def _divided(self, values: Array, exponents: Array) -> Array:
        quotients = np.ldexp(values.astype(np.float32), -exponents)
        return self.gemm.numbers(self.x).dtype.round_parts(quotients)

    def witnesses(self) -> Array:
        if self.exponents is None:
            return self.numbers.witnesses()
        every = np.arange(self.exponents.min(initial=0), self.exponents.max(initial=0) + 1)
        return self._divided(self.numbers.witnesses().reshape(-1, 1), every)

    def array(self) -> Array:
        gemm, x, values = self.gemm, self.x, self.numbers.array()
        if self.exponents is not None:
            each = gemm.blocks[x].spread(self.exponents, gemm.lines(x), gemm.k)
            values = self._divided(values, each if gemm.k_is_fastest(x) else each.swapaxes(1, 2))
        if gemm.numbers(x).dtype is not F4:
            return values
        codes = values.view(np.uint8)
        return np.asarray(codes[..., ::2] | codes[..., 1::2] << 4)

    def write(self, gpu: Gpu, address: int, tensor: Tensor) -> None:
        numbers, start = self.gemm.numbers(self.x), address
        with ExitStack() as owned:
            if numbers.dtype is F4:
                numbers = replace(numbers, strides=packed_strides(numbers.shape))
                gpu.write(start := gpu.borrow_for(owned, numbers.nbytes), numbers, self.numbers, 0)
            else:
                assert isinstance(self.numbers, Pattern)
                gpu.write_pattern(address, numbers, self.numbers)
            blocks: tuple[int, ...] = (0,) * 6
            if self.exponents is not None:
                exponents = gpu.borrow_for(owned, self.exponents.nbytes)
                gpu.upload(exponents, self.exponents)
                block, along_k = self.gemm.blocks[self.x], self.gemm.k_is_fastest(self.x)
                blocks = exponents, *self.exponents.shape[1:], block.lines, block.depth, along_k
            job = words(
                *(start, *numbers.strides[:2], address, *tensor.strides[:2], *tensor.shape),
                *(numbers.elements // tensor.elements, *type_words(numbers.dtype), *blocks),
            )
            gpu.queue_over(gpu.kernel("quantise", source), job, tensor.elements)
