"""A convolution in MIOpen's terms."""

from kernelsweep.base.errors import UnsupportedError
from kernelsweep.libraries.miopen.api import ints
from kernelsweep.libraries.miopen.enums import ALLOW_TF32, ENUMS, MATH_TYPE, STRICT_F32, TYPES
from kernelsweep.libraries.miopen.find_db import has_tf32
from kernelsweep.libraries.miopen.session import At, Descriptor, Session, type_of
from kernelsweep.libraries.miopen.signatures import CONV_DIRECTIONS
from kernelsweep.ops.conv import Conv
from kernelsweep.ops.conv.keys import CHANNELS_LAST

OPERANDS = {"fwd": ("w", "x"), "bwd_data": ("dy", "w"), "bwd_weights": ("dy", "x")}


class Described:
    """MIOpen has no 1-D solvers, so such a problem is given one row."""

    def __init__(self, session: Session, conv: Conv) -> None:
        if conv.pad != conv.pad_end:
            raise UnsupportedError("MIOpen pads both sides alike; pad_end differs from pad")
        if conv.dtype.name == "f64":
            # It lists its GEMM solvers all the same, which then fail when they are run.
            raise UnsupportedError("MIOpen has no solver that works in f64")
        stored = "f32" if conv.dtype.name == "tf32" else conv.dtype.name
        wanted = ("i8", "i8x4", "i32", "f32") if conv.dtype.kind == "int" else (stored,)
        if conv.out_dtype.name not in wanted:
            raise UnsupportedError(f"MIOpen has no {conv.out_dtype.name} from {conv.dtype.name}")
        self.session, self.conv = session, conv
        self._ones = (1,) * (conv.rank == 1)
        zeros, rank = (0,) * len(self._ones), max(conv.rank, 2)
        self.descriptor = session.create("ConvolutionDescriptor")
        session.calls.InitConvolutionNdDescriptor(
            self.descriptor,
            rank,
            ints(zeros + conv.pad),
            ints(self._ones + conv.stride),
            ints(self._ones + conv.dilation),
            ENUMS["miopenTranspose" if conv.transposed else "miopenConvolution"],
        )
        session.calls.SetConvolutionGroupCount(self.descriptor, conv.groups)
        if conv.transposed:
            more = ints(zeros + conv.output_pad)
            session.calls.SetTransposeConvNdOutputPadding(self.descriptor, rank, more)
        if stored == "f32":
            self._set_math_type()
        self.tensors = {tensor.name: self._describe(tensor.name) for tensor in conv.tensors}

    def __getitem__(self, name: str) -> tuple[Descriptor, At]:
        return self.tensors[name], At(name)

    def function(self, step: str) -> str:
        return f"Convolution{CONV_DIRECTIONS[self.conv.direction]}{step}"

    def about(self, step: str) -> tuple[str, tuple[object, ...]]:
        """A function of immediate mode, and the arguments by which that knows the problem."""
        names = *OPERANDS[self.conv.direction], self.conv.result
        first, second, result = (self.tensors[name] for name in names)
        return self.function(step), (first, second, self.descriptor, result)

    def _set_math_type(self) -> None:
        """Also for f32, since MIOPEN_TF32_OVERRIDE changes a new descriptor's."""
        tf32, session = self.conv.dtype.name == "tf32", self.session
        if tf32 and not has_tf32(session.device.info.model):
            raise UnsupportedError("MIOpen has tf32 only on gfx942 and gfx950")
        if session.calls.has_math_type:
            math_type = ALLOW_TF32 if tf32 else STRICT_F32
            session.calls.SetConvolutionAttribute(self.descriptor, MATH_TYPE, math_type)
        elif tf32:
            raise UnsupportedError("this build of MIOpen has no tf32 convolutions")

    def _describe(self, name: str) -> Descriptor:
        """By layout and not by strides, which leave it open where an axis has one element."""
        conv, tensor = self.conv, self.conv.tensor(name)
        outer, channels, *spatial = tensor.shape
        shape = (outer, channels * tensor.dtype.lanes, *self._ones, *spatial)
        layouts = {"x": conv.layout, "w": conv.filter_layout}
        ours = layouts.get(name.removeprefix("d"), conv.output_layout)
        if tensor.dtype.lanes > 1:
            # The type miopenInt8x4 was withdrawn. This layout of int8 has the same bytes.
            dtype, layout = TYPES["i8"], "NCHWc4"
        else:
            spatial_axes = "DHW"[5 - len(shape) :]
            last = ours in CHANNELS_LAST
            dtype = TYPES["f32"] if tensor.dtype.name == "tf32" else type_of(tensor)
            layout = f"N{spatial_axes}C" if last else f"NC{spatial_axes}"
        descriptor = self.session.create("TensorDescriptor")
        self.session.calls.SetNdTensorDescriptorWithLayout(
            descriptor, dtype, ENUMS[f"miopenTensor{layout}"], ints(shape), len(shape)
        )
        return descriptor
