"""Stands in for a program that uses MIOpen: a fresh process that launches each problem once.

Unlike a worker, it leaves MIOpen's variables as they are given.
"""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from kernelsweep import devices
from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.libraries.base import WORKSPACE
from kernelsweep.libraries.miopen.api import Calls
from kernelsweep.libraries.miopen.conv import Solvers
from kernelsweep.libraries.miopen.conv_descriptors import Described
from kernelsweep.libraries.miopen.listing import find
from kernelsweep.libraries.miopen.ops.adapter import Chosen
from kernelsweep.libraries.miopen.session import Handle, Session
from kernelsweep.libraries.miopen.solvers import solver_name
from kernelsweep.ops import problem_from_key
from real_rocm import FILES, take_launches

_NEXT = "The next problem\n"
_REFUSING = "refusing_compiler.so"


class _Heedless(Calls):
    """Goes on to a backward pass although the forward one did not compile."""

    def __getattr__(self, name):
        function = super().__getattr__(name)
        del function.errcheck
        return function


def _build_refusing_compiler():
    source = "int hiprtcCreateProgram() { return 1; } int amd_comgr_do_action() { return 1; }"
    command = "gcc", "-shared", "-fPIC", "-xc", "-", "-o", _REFUSING
    subprocess.run(command, input=source, text=True, check=True)


def _environment(variables):
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables


def run_application(keys, *, compiles=True, finds=False, **variables):
    """By key: the solvers `offered`, those `found`, `launches`, `buffers`, `failure` and `log`."""
    own = {"MIOPEN_USER_DB_PATH": "user", "MIOPEN_CUSTOM_CACHE_DIR": "kernels"}
    command = [sys.executable, __file__, "find" if finds else "immediate", *keys]
    env = _environment({name: str(Path(x).absolute()) for name, x in own.items()} | variables)
    if not compiles:
        # MIOpen logs a call before it compiles for it, which takes seconds for each op and type.
        _build_refusing_compiler()
        env["LD_PRELOAD"] = str(Path(_REFUSING).absolute())
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=280)
    assert result.returncode == 0, result.stderr
    lines = [line for line in result.stdout.splitlines() if line.startswith('{"offered"')]
    answers = zip(keys, lines, result.stderr.split(_NEXT)[1:], strict=True)
    return {key: SimpleNamespace(**json.loads(line), log=log) for key, line, log in answers}


def listed_afresh(key, how, options=None, **variables):
    """By our library adapter, as a new worker would."""
    code = f"from miopen_checks import *\nwith miopen(options={options or {}}) as library:"
    code += f" print(*listed(library, {key!r}, {how!r}))"
    env = _environment(variables)
    return subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split()


def _launch(handle, problem, seen, finds):
    session = Session(handle)
    catalogue = Solvers(session, problem) if problem.op == "conv" else Chosen(session, problem)
    with closing(catalogue):
        seen["offered"] = catalogue.heuristic()
        if finds:
            seen["found"] = list(map(solver_name, find(Described(session, problem))))
        solution = catalogue.prepare(seen["offered"][0])
        sizes = {x.name: x.nbytes for x in problem.tensors} | {WORKSPACE: solution.workspace}
        addresses = {name: session.memory(max(1, size)) for name, size in sizes.items()}
        seen["buffers"] = {name: (addresses[name], size) for name, size in sizes.items()}
        solution.bind(addresses, problem.scalars(1))()
        handle.device.synchronize()


def _main(mode, *keys):
    device = devices.open_device(devices.discover("hip")[0])
    calls = _Heedless if _REFUSING in os.environ.get("LD_PRELOAD", "") else Calls
    handle = Handle(calls(str(FILES["miopen"])), device)
    for key in keys:
        print(end=_NEXT, file=sys.stderr, flush=True)
        seen = {"offered": [], "failure": None}
        try:
            _launch(handle, problem_from_key(key), seen, mode == "find")
        except (LibraryError, UnsupportedError) as error:
            seen["failure"] = str(error)
        print("\n" + json.dumps(seen | {"launches": take_launches()}), flush=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
