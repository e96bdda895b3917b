"""From an entry under `libraries` to a spec that a worker can load."""

import math
from pathlib import Path

from kernelsweep.libraries import KERNEL, LIBRARIES
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.libraries.kernel_file import geometry
from kernelsweep.libraries.kernel_file.source import RESERVED_MACRO
from kernelsweep.sweep.document import Document, Place
from kernelsweep.sweep.models import KernelEntry, VendorEntry, validate

MOST_VARIANTS = 100_000


def read_library(document: Document, place: Place, value: object, folder: Path) -> LibrarySpec:
    def file(key: str, given: str) -> str:
        path = folder / Path(given).expanduser()
        try:
            path.open("rb").close()
        except OSError as error:
            document.fail((*place, key), f"{path} cannot be read: {error.strerror}")
        # Not resolved: a link such as current/libdnnl.so is how builds are usually switched.
        return str(path.absolute())

    if isinstance(value, dict) and KERNEL in value:
        kernel = validate(KernelEntry, document, place, value)
        parameters = {name: list(dict.fromkeys(v)) for name, v in kernel.parameters.items()}
        _check_kernel(document, place, kernel)
        options = {"parameters": parameters, "grid": kernel.grid, "block": kernel.block}
        label = kernel.label or Path(kernel.kernel).stem
        return LibrarySpec(KERNEL, label, file(KERNEL, kernel.kernel), kernel.env, options)

    entry = validate(
        VendorEntry, document, place, value if isinstance(value, dict) else {"name": value}
    )
    if entry.path and not LIBRARIES[entry.name].takes_path:
        document.fail((*place, "path"), f"{entry.name} cannot be loaded from a path")
    path = file("path", entry.path) if entry.path else None
    return LibrarySpec(entry.name, entry.label or entry.name, path, entry.env)


def _check_kernel(document: Document, place: Place, kernel: KernelEntry) -> None:
    for name in kernel.parameters:
        if RESERVED_MACRO.fullmatch(name):
            document.fail((*place, "parameters", name), f"{name} is set by kernelsweep")
    if (count := math.prod(map(len, kernel.parameters.values()))) > MOST_VARIANTS:
        document.fail(
            (*place, "parameters"), f"{count:,} combinations; the limit is {MOST_VARIANTS:,}"
        )
    if bool(kernel.grid) != bool(kernel.block):
        document.fail(place, "grid and block go together")
    numeric = {
        name: int(v[0]) for name, v in kernel.parameters.items() if all(map(str.isdecimal, v))
    }
    for key, expressions in (("grid", kernel.grid), ("block", kernel.block)):
        try:
            if len(expressions) > 3:
                raise ValueError("has at most three dimensions")
            geometry.dimensions(expressions, numeric | dict.fromkeys(geometry.SIZE_NAMES, 2**20))
        except (ValueError, ZeroDivisionError) as error:
            document.fail((*place, key), str(error))
