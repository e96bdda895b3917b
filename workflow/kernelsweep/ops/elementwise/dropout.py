"""Dropout with a given mask."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from kernelsweep.data.dtypes import DTYPES, Array
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import ParameterError
from kernelsweep.ops.channels import DIRECTION
from kernelsweep.ops.draw import Draw
from kernelsweep.ops.flags import bases, codes
from kernelsweep.ops.formula import Formula, Values
from kernelsweep.ops.keys import Shape, key, real, sizes


class Dropout(Formula):
    """y = x mask / (1 - rate).

    Libraries' generators differ, so the mask is an input of bytes, as with MIOpen's `use_mask`.
    Drawing it is neither timed nor checked.
    """

    op: ClassVar = "dropout"
    operands: ClassVar = ("x", "dy")
    bases: ClassVar = bases("dropout", "fp16")
    fixed: ClassVar = {"-f/gen_file=0": "no generator's tables are written"}
    ignored: ClassVar = ("-l/seed_low=0", "-m/seed_high=0", "-e/use_mask=0")

    shape: Shape = key(sizes("Of `x`."), "-d/input_dim=4", read=lambda x: x.replace(",", "x"))
    direction: str = key(
        DIRECTION,
        "-F/forw=0",
        read=codes(["fwd", "bwd"], "fwd", "bwd"),
    )
    rate: float = key(real("The share that is dropped, below 1.", 0.5, 0, 1), "-p/dropout=0.5")

    def settle(self) -> None:
        if self.rate == 1:
            raise ParameterError("rate", "a rate of 1 would drop everything")

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        source, result = ("x", "y") if self.direction == "fwd" else ("dy", "dx")
        return (
            self.tensor(source, "in", self.shape),
            self.tensor("mask", "in", self.shape, DTYPES["i8"]),
            self.tensor(result, "out", self.shape),
        )

    def special_inputs(self, draw: Draw) -> Mapping[str, Array]:
        return {"mask": draw.rng("mask").random(self.shape) >= self.rate}

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        mask = self.special_inputs(draw)["mask"]
        mask.flat[[0, -1]] = True
        return {"mask": mask}

    def compute(self, given: Values) -> Values:
        source, _, result = (tensor.name for tensor in self.tensors)
        kept = given[source] * given["mask"]
        return {result: kept / (1 - kept.constant(self.rate))}
