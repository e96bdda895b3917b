"""A worker's entry: `CONNECTION WATCHDOG [LIBRARY]`. It loads what must come before NumPy."""

import ctypes
import sys
from contextlib import suppress
from pathlib import Path

if __name__ == "__main__":
    # A library from conda needs the C++ runtime that lies beside it. A process has only one, and
    # NumPy would bring in the system's.
    for library in sys.argv[3:]:
        with suppress(OSError):
            ctypes.CDLL(str(Path(library).resolve().with_name("libstdc++.so.6")))

    from kernelsweep.worker.serve import main

    main()
