"""Keeping Python's collector of cycles away from the objects of a large plan or report."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """It would walk millions of live objects again and again, and find nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def uncollected() -> Iterator[None]:
    """All that exists at the end is exempt from later collections too: for whole commands."""
    with collector_paused():
        try:
            yield
        finally:
            gc.freeze()
