"""Group normalisation."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from kernelsweep.data.dtypes import Array
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import ParameterError
from kernelsweep.ops.channels import read_sizes, require_rank
from kernelsweep.ops.draw import Draw
from kernelsweep.ops.ends.spikes import (
    faint,
)
from kernelsweep.ops.flags import bases, codes
from kernelsweep.ops.formula import Formula, Values
from kernelsweep.ops.keys import Shape, integer, key, sizes
from kernelsweep.ops.normalisation.statistics import (
    AFFINE,
    EPS,
    EPS_FLAG,
    FORWARD,
    moment_spikes,
    moments,
    read_forward,
    reciprocal_deviation,
)


class GroupNorm(Formula):
    """`(x - mean) * rstd`, over each image's groups of channels. It writes all three."""

    op: ClassVar = "groupnorm"
    operands: ClassVar = ("x", "weight", "bias")
    bases: ClassVar = bases("groupnorm", "fp16", "bfp16")

    shape: Shape = key(
        sizes("N x C, and up to three more sizes."),
        *("-n/batchsize=32", "-c/in_channels=32", "-D/in_d=14", "-H/in_h=14", "-W/in_w=14"),
        read=read_sizes,
    )
    direction: str = key(FORWARD, "-F/forw=1", read=read_forward)
    groups: int = key(integer("It must divide C.", 1, least=1), "-g/num_groups=4")
    affine: bool = key(AFFINE, "-m/mode=0", read=codes(False, True))
    eps: float = key(EPS, EPS_FLAG)

    def settle(self) -> None:
        require_rank(self.shape, 2, 5)
        if self.shape[1] % self.groups:
            cause = f"{self.shape[1]} channels do not make {self.groups} equal groups"
            raise ParameterError("groups", cause)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        n, c = self.shape[:2]
        return (
            self.tensor("x", "in", self.shape),
            *(self.tensor(name, "in", (c,)) for name in ("weight", "bias") if self.affine),
            self.tensor("y", "out", self.shape),
            *(self.tensor(name, "out", (n, self.groups)) for name in ("mean", "rstd")),
        )

    def end_inputs(self, draw: Draw, ends: Sequence[str]) -> Mapping[str, Array]:
        n, c, *spatial = self.shape
        grouped = (n, self.groups, c // self.groups, *spatial)
        x = moment_spikes(grouped, tuple(range(2, len(grouped))), draw.rng("x"))
        return {"x": x, "bias": faint(draw("bias", (c,)).value)}

    def compute(self, given: Values) -> Values:
        n, c = self.shape[:2]
        x = given["x"].reshape(n, self.groups, -1)
        mean, variance = moments(x, (2,))
        rstd = reciprocal_deviation(variance, self.eps)
        y = ((x - mean) * rstd).reshape(n, c, -1)
        if self.affine:
            y = y * given["weight"].reshape(c, 1) + given["bias"].reshape(c, 1)
        return {"y": y, "mean": mean, "rstd": rstd}
