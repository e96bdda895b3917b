"""The op attention, with the checks that are particular to it."""

from typing import ClassVar

from kernelsweep.base.status import ENDS
from kernelsweep.data.expected import Expected
from kernelsweep.data.modes import Init
from kernelsweep.devices.base import Device
from kernelsweep.devices.gpu import Gpu
from kernelsweep.ops.attention import device_reference, probes, reference
from kernelsweep.ops.attention.bound import KnownData, bound
from kernelsweep.ops.attention.definition import Definition
from kernelsweep.ops.base import EXACT, Data, DeviceReference, Scalars


class Attention(Definition):
    """Scaled dot-product attention: `out` is softmax(`scale` q k^T + mask) v for each head.

    [Attention](attention.md) describes its masks, its tensors, its solutions and its checks.
    """

    op: ClassVar = "attention"
    is_checked_on_gpu = True
    reference_sources = (device_reference.source,)

    @property
    def probes(self) -> tuple[str, ...]:
        ends = f"{ENDS}_first", f"{ENDS}_last"
        counts = ("census",) if self.is_backward else ("census", "sieve")
        return (EXACT, *ends, *counts, "graded", "peaked", "high_logits", "low_logits")

    def probe(self, name: str, seed: int) -> Data:
        return probes.build(self, name, seed)

    def narrow_probe(self, scalars: Scalars, seed: int) -> Data:
        return self.probe(f"{ENDS}_last", seed)

    def case_data(self, init: Init, seed: int) -> Data:
        return probes.case_data(self, init, seed)

    def expected(self, data: Data, *, loose: bool, blas: bool) -> dict[str, Expected]:
        assert isinstance(data, KnownData)
        arrays = {name: data.arrays[name] for name in self.inputs}
        return reference.expected(self, arrays, bound(self, data, loose=loose))

    def device_reference(self, device: Device, data: Data) -> DeviceReference | None:
        assert isinstance(data, KnownData)
        if not isinstance(device, Gpu):
            return None
        return lambda inputs, reserve, loose: device_reference.expected(
            self, device, inputs, bound(self, data, loose=loose), reserve
        )
