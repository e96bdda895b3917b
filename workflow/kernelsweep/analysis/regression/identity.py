"""When a name in one build means the same solution in another."""

import re
from collections.abc import Mapping

# rocBLAS knows only indices and does not say which its default is. `#N` tells apart solutions
# that share a name, by index or by position.
_BY_INDEX = re.compile(r"default|index_-?\d+|.*#\d+")
# oneDNN's prefixes in 3.2 and in 3.13.
_RENAMED = [("brg:", "brg_matmul:"), ("ref:", "ref_int8:")]


def is_index(name: str, identity: Mapping[str, str]) -> bool:
    # A kernel file's names are its parameters, or `default` if it has none.
    return "parameters" not in identity and bool(_BY_INDEX.fullmatch(name))


def spellings(name: str) -> list[str]:
    """The name itself, then what other builds call the same solution."""
    pairs = (*_RENAMED, *(pair[::-1] for pair in _RENAMED))
    return [name, *(new + name.removeprefix(old) for old, new in pairs if name.startswith(old))]
