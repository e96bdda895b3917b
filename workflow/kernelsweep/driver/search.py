"""Which of a library's solutions a sweep's `solutions` setting selects, and in what order."""

from kernelsweep.data.fill import generator
from kernelsweep.libraries.base import Catalogue

SETTINGS = ("search", "default", "heuristic", "all")
SEARCH_SAMPLE = 500


def select(catalogue: Catalogue, setting: str | tuple[str, ...], seed: int, key: str) -> list[str]:
    """The default first, then the heuristic's list, then the rest in a shuffled order."""
    listed = catalogue.heuristic()
    if isinstance(setting, tuple):
        return list(dict.fromkeys([listed[0], *setting]))
    if setting in ("default", "heuristic"):
        return listed[:1] if setting == "default" else listed
    rest = sorted(set(catalogue.all() if setting == "all" else catalogue.promising()) - set(listed))
    order = generator(seed, key, "solutions").permutation(len(rest))
    return [*listed, *(rest[i] for i in order[: SEARCH_SAMPLE if setting == "search" else None])]
