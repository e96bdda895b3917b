"""GEMM as oneDNN's matmul.

oneDNN is row-major, so it computes D^T = op(B)^T op(A)^T: B is its source and A its weights.
"""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import suppress
from ctypes import c_float, c_void_p

import numpy as np

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.devices.base import Launch
from kernelsweep.libraries.base import WORKSPACE, Addresses, Catalogue, Solution
from kernelsweep.libraries.numpy_blas import gemm_with_epilogue, host_operand
from kernelsweep.libraries.onednn.api import REFERENCE_FLOPS, TYPES, Api, Handles, argument_array
from kernelsweep.libraries.onednn.calls import Eltwise, Sum
from kernelsweep.libraries.onednn.enums import Algorithm, Arg
from kernelsweep.ops.base import Problem, Scalars
from kernelsweep.ops.contraction.epilogue import NONE

_ACTIVATIONS = {
    "relu": Eltwise(Algorithm.RELU),
    "gelu": Eltwise(Algorithm.GELU_TANH),
    "swish": Eltwise(Algorithm.SWISH, 1),
}


class Matmuls(Catalogue):
    def __init__(self, api: Api, problem: Problem) -> None:
        gemm = gemm_with_epilogue(problem, "oneDNN", _ACTIVATIONS)
        a, b, c, d, compute = gemm.types
        if not {a.name, b.name, d.name} <= TYPES.keys() or c is not d or compute.name == "f16":
            raise UnsupportedError(f"oneDNN has no matmul for {gemm.types}")
        if gemm.batch_mode == "pointers":
            raise UnsupportedError("oneDNN takes no arrays of pointers")
        if gemm.k == 0:
            raise UnsupportedError("with k = 0, oneDNN may do nothing and leave D as it was")
        self._api, self._gemm = api, gemm
        self.owned = self._handles = Handles(api)
        self._primitive = functools.cache(self._create_primitive)
        self._memory = functools.cache(self._handles.memory)
        self._layouts = {
            Arg.SRC: self._operand("b", gemm.trans[1]),
            Arg.WEIGHTS: self._operand("a", gemm.trans[0]),
            Arg.DST: self._operand(gemm.output, "N"),
        }
        self._places = {Arg.SRC: "b", Arg.WEIGHTS: "a", Arg.DST: gemm.output}
        if gemm.epilogue.bias != NONE:
            self._layouts[Arg.BIAS], self._places[Arg.BIAS] = self._operand("bias", "N"), "bias"
        self._scale_layout = self._layout((1,), (1,), "f32")

    def _layout(self, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str) -> int:
        return int(self._handles.layout(shape, strides, dtype).value or 0)

    def _operand(self, x: str, trans: str) -> int:
        tensor = self._gemm.tensor(x)
        batch, columns, rows = tensor.shape
        stride, ld, _ = tensor.strides
        shape: tuple[int, ...]
        strides: tuple[int, ...]
        shape, strides = ((columns, rows), (ld, 1)) if trans == "N" else ((rows, columns), (1, ld))
        if self._gemm.batch != 1:
            shape, strides = (batch, *shape), (stride or ld * columns, *strides)
        return self._layout(shape, strides, tensor.dtype.name)

    def _implementations(self, scaled: bool, beta: float) -> Iterator[tuple[str, c_void_p]]:
        """Each name with a descriptor that is valid until the next one is taken."""
        api, own = self._api, self._handles.own
        # It adds the bias after the scale and before these.
        steps = Sum(beta) if beta else None, _ACTIVATIONS.get(self._gemm.epilogue.activation)
        attributes = self._handles.attributes([Arg.WEIGHTS] * scaled, filter(None, steps))
        layouts = map(self._layouts.get, (Arg.SRC, Arg.WEIGHTS, Arg.BIAS, Arg.DST))
        arguments = api.engine, *layouts, attributes
        descriptor = own("primitive_desc", "matmul_primitive_desc_create", *arguments)
        return ((name, descriptor) for name in api.implementations(descriptor))

    def _own_attributes(self) -> tuple[bool, float]:
        beta = self._gemm.beta
        return self._gemm.alpha != 1, 2 if isinstance(beta, str) else beta.real

    def heuristic(self) -> list[str]:
        names = [name for name, _ in self._implementations(*self._own_attributes())]
        if self._gemm.flops < REFERENCE_FLOPS:
            return names
        if "ref" in names[0]:
            raise UnsupportedError(f"oneDNN picks {names[0]}, which is too slow above 10 MFLOP")
        return [name for name in names if "ref" not in name]

    def _create_primitive(self, name: str, scaled: bool, beta: float) -> tuple[c_void_p, int, int]:
        """With its scratchpad's layout and size."""
        for found, descriptor in self._implementations(scaled, beta):
            if found == name:
                layout = self._handles.wanted_layout(descriptor, Arg.SCRATCHPAD)
                primitive = self._handles.own("primitive", "primitive_create", descriptor)
                return primitive, int(layout.value or 0), self._api.size(layout)
        raise UnsupportedError(f"oneDNN does not offer {name} for this problem, alpha and beta")

    def prepare(self, name: str) -> Solution:
        # alpha and beta are part of a primitive, and the checks vary them.
        sizes = [self._primitive(name, *self._own_attributes())[2]]
        for scaled, beta in ((False, 0), (False, 1), (False, 2), (True, 0), (True, 1), (True, 2)):
            with suppress(UnsupportedError):
                sizes.append(self._primitive(name, scaled, beta)[2])
        return Solution(functools.partial(self._bind, name), workspace=max(sizes), capturable=False)

    def _bind(self, name: str, addresses: Addresses, scalars: Scalars) -> Launch:
        gemm, api, stream = self._gemm, self._api, self._api.stream
        alpha, beta = c_float(scalars["alpha"].real), scalars["beta"].real
        primitive, scratchpad, scratchpad_size = self._primitive(name, alpha.value != 1, beta)
        memories: list[tuple[int, c_void_p]] = [
            (kind, self._memory(self._layouts[kind], addresses[x]))
            for kind, x in self._places.items()
        ]
        if scratchpad_size:
            memories.append((Arg.SCRATCHPAD, self._memory(scratchpad, addresses[WORKSPACE])))
        if alpha.value != 1:
            scale = self._memory(self._scale_layout, ctypes.addressof(alpha))
            memories.append((Arg.ATTR_SCALES | Arg.WEIGHTS, scale))
        arguments = argument_array(memories)
        # The sum post-op adds to D in place, so a caller with a separate C pays for a copy.
        copies = beta != 0 and not gemm.c_equals_d
        operands = [host_operand(gemm, x, addresses) for x in "dc"] if copies else []

        def launch(_keep_alive: object = alpha) -> None:
            if copies:
                np.copyto(operands[0], operands[1])
            api.primitive_execute(primitive, stream, len(memories), arguments)
            api.stream_wait(stream)

        return launch
