"""A convolution in MIOpen's terms."""

from kernelsweep.errors import UnsupportedError
from kernelsweep.libraries.miopen.api import ints
from kernelsweep.libraries.miopen.enums import ENUMS, TYPES
from kernelsweep.libraries.miopen.session import At, Descriptor, Session, type_of
from kernelsweep.ops.conv.keys import CHANNELS_LAST
from kernelsweep.ops.conv.problem import Conv


class Described:
    """MIOpen has no 1-D solvers, so such a problem is given one row."""

    def __init__(self, session: Session, conv: Conv) -> None:
        if conv.pad != conv.pad_end:
            raise UnsupportedError("MIOpen pads both sides alike; pad_end differs from pad")
        wanted = ("i8", "i8x4", "i32", "f32") if conv.dtype.kind == "int" else (conv.dtype.name,)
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
        self.tensors = {tensor.name: self._describe(tensor.name) for tensor in conv.tensors}

    def __getitem__(self, name: str) -> tuple[Descriptor, At]:
        return self.tensors[name], At(name)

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
            dtype, layout = type_of(tensor), f"N{spatial_axes}C" if last else f"NC{spatial_axes}"
        descriptor = self.session.create("TensorDescriptor")
        self.session.calls.SetNdTensorDescriptorWithLayout(
            descriptor, dtype, ENUMS[f"miopenTensor{layout}"], ints(shape), len(shape)
        )
        return descriptor
