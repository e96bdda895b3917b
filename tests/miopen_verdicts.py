"""What an op with MIOpen's one chosen solution must show over the double."""

from contextlib import closing

import pytest

from kernelsweep.errors import UnsupportedError
from kernelsweep.ops import problem_from_key
from miopen_checks import miopen, statuses


def found(key, **spec):
    """The statuses over all probes."""
    with miopen(**spec) as library:
        (only,) = statuses(library, key).values()
    return only


def assert_declined(key, reason, **spec):
    with pytest.raises(UnsupportedError, match=reason):
        found(key, **spec)


def solution_of(key):
    with miopen() as library, closing(library.open(problem_from_key(key))) as catalogue:
        return catalogue.prepare(*catalogue.heuristic())
