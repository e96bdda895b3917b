"""Per family of ops, its functions (in the words of `signatures`) and its enums."""

from kernelsweep.libraries.miopen.declared import (
    elementwise,
    indexing,
    losses,
    normalisation,
    optimisers,
    recurrent,
    reductions,
    windows,
)

FAMILIES = elementwise, indexing, losses, normalisation, optimisers, recurrent, reductions, windows
