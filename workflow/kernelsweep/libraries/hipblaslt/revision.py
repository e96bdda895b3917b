"""Prints a hipBLASLt's build and git revision: `python -m ... CHIP [PATH]`. It needs no GPU."""

import ctypes
import sys

from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.builds import build_of
from kernelsweep.libraries.shared_object import SharedObject


def main(chip: str, path: str = "") -> None:
    if not path:
        from kernelsweep.devices import rocm

        path = rocm.library_path("hipblaslt")
    signatures = {"GetGitRevision": [ctypes.c_void_p] * 2}
    file = SharedObject(path, "hipblasLt", signatures, lambda n: LibraryError(f"status {n}"))
    # It only tests its handle for null. A real one would open a GPU that a driver may be timing.
    handle, revision = (ctypes.create_string_buffer(4096) for _ in range(2))
    file.GetGitRevision(handle, revision)
    print(build_of("hipblaslt", file.path, chip), revision.value.decode())


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (UnsupportedError, LibraryError) as error:
        sys.exit(str(error))
