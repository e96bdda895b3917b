"""Inside a worker: which solutions a problem has."""

from kernelsweep.driver import search
from kernelsweep.driver.messages import Listing
from kernelsweep.driver.watch import Watch
from kernelsweep.libraries.base import Catalogue


def answer(catalogue: Catalogue, listing: Listing, seed: int, watch: Watch) -> list[str]:
    names = search.select(catalogue, listing.solutions, seed, listing.problem)
    for _ in catalogue.compile(names):
        watch.renew()
    return names
