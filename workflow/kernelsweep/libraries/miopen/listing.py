"""The ids of a convolution's solvers. No one call lists them all.

Immediate mode knows the installed find-db, or on a miss the solvers whose kernels fit any size.
Find 2.0 runs every solver, but returns the best of each algorithm; it leaves more in the user's
find-db, where immediate mode then sees them.
"""

import ctypes

from kernelsweep.base.errors import LibraryError
from kernelsweep.libraries.miopen import find_db
from kernelsweep.libraries.miopen.api import ConvSolution
from kernelsweep.libraries.miopen.applicable import applicable
from kernelsweep.libraries.miopen.conv_descriptors import Described
from kernelsweep.libraries.miopen.enums import ENUMS

_FIND_DIRECTIONS = {"fwd": "Forward", "bwd_data": "Backward", "bwd_weights": "BackwardWeights"}
_MOST_FOUND = 256


def immediate(described: Described) -> list[int]:
    """The default comes first."""
    session, problem = described.session, described.problem
    most = session.size(described.function("GetSolutionCount"), problem)
    listed, count = (ConvSolution * most)(), ctypes.c_size_t()
    if most:
        ask = described.function("GetSolution"), problem, most, ctypes.byref(count), listed
        session.call(*ask)({})()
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
