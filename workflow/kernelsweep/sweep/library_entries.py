"""From an entry under `libraries` to a spec that a worker can load."""

from pathlib import Path

from kernelsweep.base.document import Document, Place
from kernelsweep.base.errors import BadInputError, unknown
from kernelsweep.base.fields import validate
from kernelsweep.libraries import (
    KERNEL,
    LIBRARIES,
    ROCBLAS_BACKENDS,
    TABLE,
    VENDOR,
    admission_of,
    with_admission,
)
from kernelsweep.libraries.base import LibrarySpec
from kernelsweep.libraries.entries import KernelEntry, TableEntry, VendorEntry
from kernelsweep.selection.table_file import TableFile
from kernelsweep.sweep.kernel_entries import kernel_options

_OWNERS = {
    "backend": "rocblas",
    "kernel_names": "hipblaslt",
    "find_db": "miopen",
    "without": VENDOR,
}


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
        given = kernel_options(document, place, kernel, folder)
        label = kernel.label or Path(kernel.kernel).stem
        spec = LibrarySpec(KERNEL, label, file(KERNEL, kernel.kernel), kernel.env, given)
        return with_admission(spec, kernel.admission)

    if isinstance(value, dict) and TABLE in value:
        table = validate(TableEntry, document, place, value)
        table_path = file(TABLE, table.table)
        try:
            source = TableFile.read(Path(table_path)).only(table.library).spec
        except BadInputError as error:
            document.fail((*place, TABLE), str(error))
        label = table.label or Path(table.table).stem
        spec = LibrarySpec(TABLE, label, table_path, source.env, {"library": source.label})
        return with_admission(spec, table.admission or admission_of(source))

    if isinstance(value, dict) and "name" not in value:
        for key in value.keys() - VendorEntry.model_fields.keys() - KernelEntry.model_fields.keys():
            document.fail((*place, key), unknown("key", key, ["name", KERNEL, TABLE]))
    entry = validate(
        VendorEntry, document, place, value if isinstance(value, dict) else {"name": value}
    )
    if entry.name == VENDOR and entry.model_fields_set - {"name", "without", "admission"}:
        document.fail(
            place,
            f"{VENDOR} takes only without and admission; name a library to give it other keys",
        )
    if entry.path and not LIBRARIES[entry.name].takes_path:
        document.fail((*place, "path"), f"{entry.name} cannot be loaded from a path")
    for key in entry.model_fields_set & _OWNERS.keys():
        if entry.name != _OWNERS[key]:
            document.fail((*place, key), f"only {_OWNERS[key]} has this key")
    label, env = entry.name, entry.env
    if entry.backend:
        label = f"{entry.name}-{entry.backend}"
        if env.keys() & ROCBLAS_BACKENDS[entry.backend].keys():
            document.fail((*place, "env"), "give backend or ROCBLAS_USE_HIPBLASLT, not both")
        env = {**env, **ROCBLAS_BACKENDS[entry.backend]}
    path = file("path", entry.path) if entry.path else None
    options: dict[str, object] = {} if entry.kernel_names else {"kernel_names": False}
    if entry.without:
        options["without"] = sorted(set(entry.without))
    if entry.find_db:
        from kernelsweep.libraries.miopen import find_db

        options["find_db"] = imported = file("find_db", entry.find_db)
        try:
            find_db.read(Path(imported))
        except ValueError as error:
            document.fail((*place, "find_db"), str(error))
    spec = LibrarySpec(entry.name, entry.label or label, path, env, options)
    return with_admission(spec, entry.admission)
