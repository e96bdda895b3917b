"""The ids of a convolution's solvers. No one call lists them all.

Immediate mode knows the installed find-db, or on a miss the solvers whose kernels fit any size.
Find 2.0 runs every solver, but returns the best of each algorithm; it leaves more in the user's
find-db, where immediate mode then sees them.
"""

import ctypes
import json
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.devices import open_device
from kernelsweep.devices.base import DeviceInfo
from kernelsweep.libraries.miopen import databases, find_db
from kernelsweep.libraries.miopen.api import Calls, ConvSolution
from kernelsweep.libraries.miopen.conv_descriptors import Described
from kernelsweep.libraries.miopen.enums import ENUMS
from kernelsweep.libraries.miopen.session import Handle, Session
from kernelsweep.libraries.miopen.solvers import ALGORITHMS
from kernelsweep.ops import problem_from_key
from kernelsweep.ops.conv import Conv

_FIND_DIRECTIONS = {"fwd": "Forward", "bwd_data": "Backward", "bwd_weights": "BackwardWeights"}
_MOST_FOUND = 256


def immediate(described: Described) -> list[int]:
    """The default comes first."""
    session = described.session
    most = session.size(*described.about("GetSolutionCount"))
    listed, count = (ConvSolution * most)(), ctypes.c_size_t()
    if most:
        session.call(*described.about("GetSolution"), most, ctypes.byref(count), listed)({})()
    return [each.solution_id for each in listed[: count.value]]


def every(described: Described) -> list[int]:
    try:
        found = find(described)
    except LibraryError:
        if find_db.why_no_key(described.conv):
            raise
        # Find gives up on all solvers if one of them does not compile.
        session = described.session
        return applicable(session.calls.path, session.device.info, described.conv)
    return found + immediate(described) if found else []


def find(described: Described) -> list[int]:
    """Find runs the solvers on memory of its own, with all the workspace that they want."""
    session, calls, conv = described.session, described.session.calls, described.conv
    direction = ENUMS["miopenProblemDirection" + _FIND_DIRECTIONS[conv.direction]]
    created = calls.create("CreateConvProblem", described.descriptor, direction)
    problem = session.hold("Problem", created)
    for name in (*conv.factors, conv.result):
        role = ENUMS["miopenTensorConvolution" + name[-1].upper()]
        calls.SetProblemTensorDescriptor(problem, role, described.tensors[name])
    found, count = (ctypes.c_void_p * _MOST_FOUND)(), ctypes.c_size_t()
    handle = session.handle.current()
    calls.FindSolutions(handle, problem, None, found, ctypes.byref(count), _MOST_FOUND)
    numbers, number = [], ctypes.c_uint64()
    for each in found[: count.value]:
        solution = session.hold("Solution", ctypes.c_void_p(each))
        calls.GetSolutionSolverId(solution, ctypes.byref(number))
        numbers.append(number.value)
    return numbers


def applicable(library: Path, device: DeviceInfo, conv: Conv) -> list[int]:
    """Which of the solvers in our table apply, with none of them compiled.

    Immediate mode offers those solvers of a find-db record that apply, so it is given one that
    names them all. That takes a process of its own, since MIOpen reads its databases only once.
    """
    # MIOpen refuses a whole record that gives a weight gradient the FFT algorithm.
    names = [x for x in ALGORITHMS if x != "fft" or conv.direction != "bwd_weights"]
    entries = (find_db.entry(conv, name, 1 + at, 0) for at, name in enumerate(names))
    record = find_db.text_of({find_db.key(conv): ";".join(entries)})
    with tempfile.TemporaryDirectory(prefix="kernelsweep-") as folder:
        Path(folder, databases.find_db_name(device.model)).write_text(record)
        answer = Path(folder, "answer.json")
        result = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((str(library), device, conv.key, answer)),
            env=os.environ | dict.fromkeys((databases.SYSTEM_DB, databases.USER_DB), folder),
            capture_output=True,
            check=False,
        )
        if not answer.exists():
            last = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise LibraryError(f"MIOpen's Find failed, and so did listing without it: {last}")
        return list(json.loads(answer.read_text()))


def main() -> None:
    """The process that `applicable` starts."""
    library, info, key, answer = pickle.load(sys.stdin.buffer)
    device, conv = open_device(info), problem_from_key(key)
    assert isinstance(conv, Conv)
    described = Described(Session(Handle(Calls(library), device)), conv)
    numbers: list[int] = []
    with suppress(UnsupportedError):
        numbers = immediate(described)
    answer.write_text(json.dumps(numbers))


if __name__ == "__main__":
    main()
