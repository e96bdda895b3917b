"""The op grouped_gemm, with GEMM's probes as its data."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from kernelsweep.data.expected import Expected
from kernelsweep.data.modes import RANDOM_SIGN_INIT_MODES, Init
from kernelsweep.data.recipes import Given, Pattern
from kernelsweep.ops.base import EXACT, Data, DeviceReference, Scalars
from kernelsweep.ops.contraction import probes
from kernelsweep.ops.gemm import Gemm
from kernelsweep.ops.grouped_gemm import reference
from kernelsweep.ops.grouped_gemm.definition import PLAIN_SCALARS, Groups

if TYPE_CHECKING:
    from kernelsweep.devices.base import Device, Source

_PROBES = {
    EXACT: EXACT,
    "mantissa_w": "mantissa_a",
    "mantissa_x": "mantissa_b",
    "large": "large",
    "small": "small",
}
"""Each with its name in GEMM, whose other probes vary alpha and beta."""


class GroupedGemm(Groups):
    """A mixture-of-experts layer's product: y[t] = w[g] x[t] for each token t of group g."""

    op: ClassVar = "grouped_gemm"
    probes = tuple(_PROBES)
    is_checked_on_gpu = True

    @cached_property
    def _offs(self) -> Given:
        return Given(np.cumsum(self.sizes, dtype=np.int32))

    @cached_property
    def _all_pairs(self) -> Gemm:
        """Every token times every group's weights. What is exact there is exact for any routing."""
        return self.gemm(self.tokens, batch=self.groups, stride_b=0)

    def _from_gemm(self, data: Data) -> Data:
        x = data.recipes["b"]
        assert isinstance(x, Pattern)
        recipes = {"x": replace(x, shape=x.shape[1:]), "w": data.recipes["a"], "offs": self._offs}
        return replace(data, recipes=recipes, scalars={})

    def probe(self, name: str, seed: int) -> Data:
        data = probes.build(self._all_pairs, _PROBES[name], seed)
        # Where dense sums need a small alpha to fit the output, they must cancel instead.
        fits = data.scalars == PLAIN_SCALARS
        return self._from_gemm(data) if fits else self.narrow_probe({}, seed)

    def narrow_probe(self, scalars: Scalars, seed: int) -> Data:
        return self._from_gemm(probes.cancelling(self._all_pairs, PLAIN_SCALARS, seed))

    def case_data(self, init: Init, seed: int) -> Data:
        recipes = {t.name: self.case_recipe(t, init, seed) for t in self.value_inputs}
        random_signs = set(map(init.mode, recipes)) <= RANDOM_SIGN_INIT_MODES
        return Data(recipes | {"offs": self._offs}, random_signs=random_signs)

    def expected(self, data: Data, *, loose: bool, blas: bool) -> dict[str, Expected]:
        return {"y": reference.expected(self, data, loose=loose, blas=blas)}

    @property
    def reference_sources(self) -> tuple["Source", ...]:
        return self.gemm(1).reference_sources

    def device_reference(self, device: "Device", data: Data) -> DeviceReference | None:
        # Late, since planning does not need it.
        from kernelsweep.ops.grouped_gemm.device_reference import reference_on

        return reference_on(self, device, data)
