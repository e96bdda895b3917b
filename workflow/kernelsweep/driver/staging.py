"""A data set and its expected outputs, kept on the device for as many solutions as need them."""

from contextlib import ExitStack

from kernelsweep.data.dtypes import Array
from kernelsweep.data.expected import Claim, Expected
from kernelsweep.data.tensor import Tensor
from kernelsweep.devices.base import Comparison, Device
from kernelsweep.ops.base import Data, Problem

# Finite in every type. It replaces NaN as the poison of an output that is expected to be NaN.
_FINITE_POISON = 0x5A


class Staged:
    def __init__(self, device: Device, problem: Problem, data: Data, *, blas: bool) -> None:
        self._device, self._problem, self._data, self._blas = device, problem, data, blas
        self._owned = ExitStack()
        self.scalars = data.scalars
        self.outputs = [tensor for tensor in problem.tensors if tensor.role != "in"]
        try:
            expected = problem.expected(data, loose=False, blas=blas)
            self.scale = {name: each.scale for name, each in expected.items()}
            self.unproved = sum(int((e.claims == Claim.NOTHING).sum()) for e in expected.values())
            self.poison = {tensor.name: tensor.dtype.poison for tensor in problem.tensors}
            for name, each in expected.items():
                if (each.claims == Claim.NOT_FINITE).any():
                    self.poison[name] = _FINITE_POISON
            self.originals = {
                t.name: self._upload(t.image(data.arrays[t.name], self.poison[t.name]))
                for t in problem.tensors
                if t.role != "out" and t.name in data.arrays
            }
            """The address of each input's untouched image."""
            self._comparisons = {False: self._stage(expected)}
        except MemoryError:
            self.close()
            raise

    def comparisons(self, *, loose: bool) -> list[Comparison]:
        """One per output, with the output's own address still to be filled in."""
        if loose not in self._comparisons:
            expected = self._problem.expected(self._data, loose=loose, blas=self._blas)
            self._comparisons[loose] = self._stage(expected)
        return self._comparisons[loose]

    def _stage(self, expected: dict[str, Expected]) -> list[Comparison]:
        return [self._comparison(tensor, expected[tensor.name]) for tensor in self.outputs]

    def _comparison(self, tensor: Tensor, expected: Expected) -> Comparison:
        poison = self.poison[tensor.name]
        reference = self._upload(tensor.image(expected.reference, poison))
        low, high = (
            reference if end is expected.reference else self._upload(tensor.image(end, poison))
            for end in (expected.low, expected.high)
        )
        claims = self._upload(tensor.image(expected.claims, Claim.GAP))
        return Comparison(0, tensor.dtype, tensor.span, reference, low, high, claims)

    def _upload(self, image: Array) -> int:
        buffer = self._device.allocate(image.nbytes)
        self._owned.callback(buffer.free)
        self._device.upload(buffer.address, image)
        return buffer.address

    def close(self) -> None:
        self._owned.close()
