"""Drawing the inputs of a `Formula`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kernelsweep.data.bounded import Arithmetic, Bounded
from kernelsweep.data.dtypes import DType
from kernelsweep.data.fill import generator
from kernelsweep.data.recipes import Given, Recipe
from kernelsweep.ops.keys import Shape

if TYPE_CHECKING:
    from kernelsweep.ops.formula import Formula


@dataclass(frozen=True)
class Draw:
    """One data set's values, which depend on a tensor's name but not on the direction."""

    problem: Formula
    seed: int
    recipe: Callable[[str, DType, Shape, np.random.Generator], Recipe]
    salt: tuple[str, ...] = ()
    """Tells draws with one seed apart."""

    def rng(self, name: str) -> np.random.Generator:
        return generator(self.seed, self.problem.data_key, name, *self.salt)

    def __call__(self, name: str, shape: Shape, dtype: DType | None = None) -> Bounded:
        recipe = self.recipe(name, dtype or self.problem.dtype, shape, self.rng(name))
        return Bounded.exactly(recipe.array(), Arithmetic.of(self.problem.dtype, loose=False))

    def recipes(self) -> dict[str, Recipe]:
        """For every input."""
        with np.errstate(all="ignore"):
            special = self.problem.special_inputs(self)
        recipes: dict[str, Recipe] = {}
        for t in (tensor for tensor in self.problem.tensors if tensor.role != "out"):
            if (made := special.get(t.name)) is None:
                recipes[t.name] = self.recipe(t.name, t.dtype, t.shape, self.rng(t.name))
            else:
                values = made.value if isinstance(made, Bounded) else made
                recipes[t.name] = Given(t.dtype.real_elements(np.reshape(values, t.shape)))
        return recipes
