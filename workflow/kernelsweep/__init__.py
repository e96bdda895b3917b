"""Checked kernel sweeps: which solution is fastest, and is it right?"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernelsweep.selection.api import Pick, Table, TableError, load_table

__all__ = ["Pick", "Table", "TableError", "load_table"]


def __getattr__(name: str) -> object:
    # Late, since every worker and every command imports this package.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kernelsweep.selection import api

    return getattr(api, name)
