"""A convolution problem: its tensors, key and work count."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from kernelsweep.base.values import format_bytes
from kernelsweep.data.dtypes import DTYPES, DType
from kernelsweep.data.expected import Expected
from kernelsweep.data.fill import fill, generator
from kernelsweep.data.modes import Init
from kernelsweep.data.tensor import Tensor
from kernelsweep.ops.base import Data, DeviceReference, Problem, Scalars
from kernelsweep.ops.conv import probes, reference
from kernelsweep.ops.conv.commands import COMMANDS
from kernelsweep.ops.conv.fusion import NORM_TENSORS, Fusion
from kernelsweep.ops.conv.geometry import Geometry
from kernelsweep.ops.conv.keys import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    NONE,
    PARAMETERS,
    Sizes,
    format_sizes,
)
from kernelsweep.ops.conv.storage import (
    default_output,
    default_output_layout,
    storage_of,
    strides_of,
)

if TYPE_CHECKING:
    from kernelsweep.devices.base import Device

_FACTORS = {"fwd": ("x", "w"), "bwd_data": ("dy", "w"), "bwd_weights": ("dy", "x")}
_RESULTS = {"fwd": "y", "bwd_data": "dx", "bwd_weights": "dw", "bwd_bias": "db"}


@dataclass(frozen=True)
class Conv(Geometry, Problem):
    """Convolution (cross-correlation) in one to three dimensions, and its gradients."""

    op: ClassVar = "conv"
    parameters: ClassVar = PARAMETERS
    operands: ClassVar = ("x", "w", "y", "dy", "dx", "dw", "db", "bias")
    commands: ClassVar = COMMANDS

    direction: str
    dtype: DType
    """Of the tensors that are multiplied, in any direction."""
    out_dtype: DType
    """Of the result, in any direction. Integer results are rounded to nearest, and saturate."""
    layout: str
    """Of x and dx. Each layout has the name that fits the rank."""
    filter_layout: str
    output_layout: str
    """Of y and dy."""
    fusion: Fusion
    workspace: int

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Self:
        sizes = Geometry.fields_of(values)
        return cls(
            **sizes,
            **storage_of(values, Geometry(**sizes).checked()),
            direction=values["direction"],
            fusion=Fusion.build(values),
            workspace=values["workspace"],
        )

    @classmethod
    def read_key(cls, words: list[str]) -> dict[str, object]:
        image, taps = (word.split("x") for word in [*words, "", ""][:2])
        if (
            len(words) < 4
            or len(image) < 3
            or len(taps) < 2
            or not all("=" in w for w in words[4:])
        ):
            raise ValueError("expected 'conv NxCxINPUT KxFILTER DIRECTION DTYPE [key=value ...]'")
        return {
            **dict(word.partition("=")[::2] for word in words[4:]),
            "n": image[0],
            "c": image[1],
            "input": "x".join(image[2:]),
            "k": taps[0],
            "filter": "x".join(taps[1:]),
            "direction": words[2],
            "dtype": words[3],
        }

    @cached_property
    def key(self) -> str:
        plain = self.layout if self.dtype.lanes > 1 else CHANNELS_FIRST[self.rank - 1]
        options = [
            ("out_dtype", self.out_dtype.name, default_output(self.dtype).name),
            ("layout", self.layout, plain),
            ("filter_layout", self.filter_layout, self.layout),
            (
                "output_layout",
                self.output_layout,
                default_output_layout(self.layout, self.out_dtype),
            ),
            ("workspace", *map(format_bytes, (self.workspace, PARAMETERS["workspace"].default))),
        ]
        *storage, workspace = (
            f"{x}={value}" if value != usual else "" for x, value, usual in options
        )
        words = [self._sizes, self.direction, self.dtype.name, *self.geometry_words(), *storage]
        return " ".join(filter(None, [*words, *self.fusion.words(), workspace]))

    @property
    def _sizes(self) -> str:
        image, taps = (self.n, self.c, *self.input), (self.k, *self.filter)
        return f"conv {format_sizes(image)} {format_sizes(taps)}"

    @property
    def data_key(self) -> str:
        """Seeds the data, which is then the same in every direction and layout."""
        return " ".join([self._sizes, *self.geometry_words()])

    @property
    def channels_last(self) -> bool:
        return self.layout in CHANNELS_LAST

    @property
    def compute(self) -> DType:
        """The type in which products are summed."""
        name = "i32" if self.dtype.kind == "int" else "f64" if self.dtype.size == 8 else "f32"
        return DTYPES[name]

    @property
    def factors(self) -> tuple[str, ...]:
        """The names of the two tensors that are multiplied; for `bwd_bias`, dy alone."""
        return _FACTORS.get(self.direction, ("dy",))

    @property
    def result(self) -> str:
        """The name of the one output."""
        return _RESULTS[self.direction]

    @property
    def gathers(self) -> bool:
        """Whether each element of the result is the sum under one position of the filter."""
        return self.direction == ("bwd_data" if self.transposed else "fwd")

    @property
    def terms(self) -> int:
        """The most products in one element of the result."""
        if self.direction in ("fwd", "bwd_data"):
            channels = self.c if self.direction == "fwd" else self.k
            return channels // self.groups * math.prod(self.filter)
        return self.n * math.prod(self.output if self.direction == "bwd_bias" else self.positions)

    @property
    def tiles(self) -> bool:
        """Whether a library might use Winograd's method with 16-bit or tf32 tiles."""
        return max(self.filter) > 1 and self.compute.name == "f32" and self.direction != "bwd_bias"

    def tensor(self, name: str) -> Tensor:
        """Any of these, even if this direction does not use it. Shapes ignore the layout.

        x, dx     (n, c, *input)
        w, dw     (k, c / groups, *filter); if transposed, (c, k / groups, *filter)
        y, dy     (n, k, *output); with a fused sum, y is also read
        bias, db  (1, k, 1...); bias has y's dtype, but f32 for integers and bf16 for fp8
        norm_*    (1, k, 1...), or per activation (1, k, *output) in y's layout; of `compute`

        The second axis of an i8x4 tensor is a quarter as long: an element holds four channels.
        """
        dtype = self.out_dtype if name in ("y", self.result) else self.dtype
        spatial = ("depth", "row", "column")[-self.rank :]
        axes = ("batch", "channel", *spatial)
        shape: Sizes = (1, self.k, *(1,) * self.rank)
        layout = "NCHW"
        if name in ("x", "dx"):
            shape, layout = (self.n, self.c, *self.input), self.layout
        elif name in ("w", "dw"):
            shape, layout = self.filter_shape, self.filter_layout
            axes = ("filter", "channel", *spatial)
        elif name in ("y", "dy"):
            shape, layout = (self.n, self.k, *self.output), self.output_layout
        elif name in NORM_TENSORS:
            dtype = self.compute
            if self.fusion.norm == "per_activation":
                shape, layout = (1, self.k, *self.output), self.output_layout
        elif name == "bias":
            narrow = DTYPES["bf16"] if self.out_dtype.size == 1 else self.out_dtype
            dtype = DTYPES["f32"] if self.dtype.kind == "int" else narrow
        elif name != "db":
            raise KeyError(name)
        shape = (shape[0], shape[1] // dtype.lanes, *shape[2:])
        role: Literal["in", "out", "inout"] = (
            "in" if name != self.result else "inout" if self.fusion.sum else "out"
        )
        return Tensor(name, role, dtype, shape, strides_of(shape, layout), axes)

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        bias = ("bias",) if self.fusion.bias else ()
        norm = () if self.fusion.norm == NONE else NORM_TENSORS
        return tuple(map(self.tensor, (*self.factors, *bias, *norm, self.result)))

    @property
    def flops(self) -> int:
        """Products with padding count, as they do in MIOpenDriver."""
        if self.direction == "bwd_bias":
            return self.n * self.k * math.prod(self.output)
        return 2 * self.n * math.prod(self.positions) * math.prod(self.filter_shape)

    @cached_property
    def bytes_moved(self) -> int:
        # A stride longer than the filter steps over part of the image.
        sizes = zip(self.image, self.positions, self.filter, strict=True)
        reached = math.prod(min(size, places * taps) for size, places, taps in sizes)
        image = "dy" if self.transposed else "x"
        total = 0
        for tensor in self.tensors:
            skips = tensor.name == image and self.direction != "bwd_bias"
            elements = math.prod(tensor.shape[:2]) * reached if skips else tensor.elements
            total += elements * tensor.dtype.size * (2 if tensor.role == "inout" else 1)
        return total

    def case_data(self, init: Init, seed: int) -> Data:
        named = dict(init.operands)
        recipes = {
            t.name: fill(
                init.mode(t.name), t.dtype, t.shape, generator(seed, self.data_key, t.name)
            )
            for t in self.tensors
            if t.name not in NORM_TENSORS and (t.role != "out" or t.name in named)
        }
        return Data(recipes | probes.norm_recipes(self, seed))

    @property
    def probes(self) -> tuple[str, ...]:
        return probes.names(self)

    def probe(self, name: str, seed: int) -> Data:
        return probes.build(self, name, seed)

    def narrow_scalars(self, scalars: Scalars) -> Scalars:
        return scalars

    def narrow_probe(self, scalars: Scalars, seed: int) -> Data:
        return probes.narrow(self, seed)

    def expected(self, data: Data, *, loose: bool, blas: bool) -> dict[str, Expected]:
        return {self.result: reference.expected(self, data, loose=loose, blas=blas)}

    def device_reference(self, device: "Device", data: Data) -> DeviceReference | None:
        from kernelsweep.ops.conv.device_reference import reference_on  # Not needed to plan.

        return reference_on(self, device, data)
