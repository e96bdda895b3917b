"""A selection table as a library: its pick is the default, timed beside the library's own."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelsweep.base.cache import file_digest
from kernelsweep.base.errors import BadInputError, UnsupportedError, recast
from kernelsweep.devices.base import Device
from kernelsweep.libraries import admission_of
from kernelsweep.libraries.base import Catalogue, Library, LibrarySpec, Solution
from kernelsweep.ops.base import Problem
from kernelsweep.selection.selector import Offer, Selector, require_device, settle
from kernelsweep.selection.shape import is_gemm, shape_of
from kernelsweep.selection.table_file import TableFile


class TablePicks(Library):
    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        path = Path(str(spec.path))
        with recast(BadInputError, UnsupportedError):
            file = TableFile.read(path)
            require_device(file, device.info)
            self._selector = Selector(file.only(spec.options["library"]), device)
        self._library, self._digest = self._selector.library, file_digest(path)
        self.version, self.build = self._library.version, self._library.build
        self.uses_host_blas = self._library.uses_host_blas

    def identity(self) -> dict[str, str]:
        # Unsaid, it is that of the table's own library.
        own = {"admission": str(admission_of(self.spec))}
        admission = {} if admission_of(self.spec) == admission_of(self._library.spec) else own
        return {**self._library.identity(), **admission, **self.spec.env, "table": self._digest}

    def open(self, problem: Problem) -> Catalogue:
        if not is_gemm(problem.key):
            raise UnsupportedError("a table answers for GEMMs only")
        offer = self._selector.offer(shape_of(problem.key))
        return _Picked(self._library.open(problem), offer, problem)


class _Picked(Catalogue):
    def __init__(self, catalogue: Catalogue, offer: Offer, problem: Problem) -> None:
        self._catalogue = catalogue
        self.owned.callback(catalogue.close)
        self._settle = functools.partial(settle, offer, catalogue, problem)

    def heuristic(self) -> list[str]:
        pick, _ = self._settle()
        return list(dict.fromkeys([str(pick.solution), self._catalogue.heuristic()[0]]))

    def compile(self, names: Sequence[str]) -> Iterator[None]:
        return self._catalogue.compile(names)

    def prepare(self, name: str) -> Solution:
        return self._catalogue.prepare(name)
