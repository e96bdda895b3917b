"""The op conv, with the checks that are particular to it."""

from typing import ClassVar

from kernelsweep.data.expected import Expected
from kernelsweep.data.modes import Init
from kernelsweep.devices.base import Device
from kernelsweep.ops.base import Data, DeviceReference, Scalars
from kernelsweep.ops.conv import probes, reference, sparse
from kernelsweep.ops.conv.definition import Convolution
from kernelsweep.ops.conv.device_reference import has_device_reference, reference_on, source


class Conv(Convolution):
    """Convolution (cross-correlation) in one to three dimensions, and its gradients."""

    op: ClassVar = "conv"
    operands: ClassVar = ("x", "w", "y", "dy", "dx", "dw", "db", "bias")

    def case_data(self, init: Init, seed: int) -> Data:
        return Data({**super().case_data(init, seed).recipes, **probes.norm_recipes(self, seed)})

    @property
    def probes(self) -> tuple[str, ...]:
        return probes.names(self)

    def probe(self, name: str, seed: int) -> Data:
        return probes.build(self, name, seed)

    def narrow_probe(self, scalars: Scalars, seed: int) -> Data:
        return probes.narrow(self, seed)

    def expected(self, data: Data, *, loose: bool, blas: bool) -> dict[str, Expected]:
        return {self.result: reference.expected(self, data, loose=loose, blas=blas)}

    reference_sources = (source, sparse.source)

    @property
    def is_checked_on_gpu(self) -> bool:
        return has_device_reference(self) and sparse.has_few_places(self)

    def device_reference(self, device: Device, data: Data) -> DeviceReference | None:
        return reference_on(self, device, data)
