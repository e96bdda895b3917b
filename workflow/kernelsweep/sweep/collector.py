"""Keeping the garbage collector away from a plan."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """A plan is millions of small objects with no cycle, which each collection would walk again.

    All that exists at the end is exempt from later collections, so this is for whole commands.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
