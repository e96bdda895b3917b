"""Inside a worker: which solutions a problem has."""

from collections.abc import Sequence

from kernelsweep.data.fill import generator
from kernelsweep.libraries.base import Catalogue
from kernelsweep.worker.messages import (
    WHOLE_UP_TO,
    Codes,
    Compiling,
    Exploration,
    Exploring,
    Listing,
    Vetting,
)
from kernelsweep.worker.watchdog import Watchdog


def answer(
    catalogue: Catalogue, listing: Listing, seed: int, watchdog: Watchdog
) -> list[str] | Exploration | None:
    setting = listing.solutions
    if isinstance(listing, Codes):
        return catalogue.codes(setting)
    if isinstance(listing, Compiling | Vetting):
        names = catalogue.vet(setting) if isinstance(listing, Vetting) else list(setting)
        for _ in catalogue.compile(names):
            watchdog.renew()
        return names
    listed = catalogue.heuristic()
    rest: Sequence[str]
    if isinstance(listing, Exploring):
        candidates = catalogue.candidates(list(dict.fromkeys([*listed, *setting])))
        if candidates and len(candidates.names) > WHOLE_UP_TO:
            return Exploration(listed, candidates)
        rest = catalogue.vet(candidates.names) if candidates else catalogue.promising()
    elif isinstance(setting, tuple):
        return list(dict.fromkeys([listed[0], *setting]))
    elif setting in ("default", "heuristic"):
        return listed[:1] if setting == "default" else listed
    else:
        rest = catalogue.all() if setting == "all" else catalogue.promising()
    # Shuffled, so that a drifting clock favours no part of the space.
    rest = sorted(set(rest) - set(listed))
    order = generator(seed, listing.problem, "solutions").permutation(len(rest))
    return [*listed, *(rest[i] for i in order)]
