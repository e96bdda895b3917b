"""MIOpen's recurrent networks. Our weights are in its order already.

Each pass reads what the ones before it left in the reserve space and the workspace, so those run
whenever the solution is bound. A GRU's backward passes overwrite some of what they read: only the
first launch after binding is right, and the later ones do the same work on other numbers.
"""

import ctypes
import functools
from collections.abc import Mapping

from kernelsweep.libraries.base import Solution
from kernelsweep.libraries.miopen.api import ints
from kernelsweep.libraries.miopen.enums import ENUMS, TYPES
from kernelsweep.libraries.miopen.ops.plan import Plan
from kernelsweep.libraries.miopen.session import ZERO, At, Descriptor, Session, after
from kernelsweep.ops.recurrent.problem import BATCH_MAJOR, PACKED, STEP_MAJOR, Recurrent
from kernelsweep.ops.recurrent.rnn import Rnn, RnnSeq

_TYPES = ("f32", "f16")
_CELLS = {"relu": "RNNRELU", "tanh": "RNNTANH", "lstm": "LSTM", "gru": "GRU"}
_LAYOUTS = {
    PACKED: "SeqMajorNotPadded",
    STEP_MAJOR: "SeqMajorPadded",
    BATCH_MAJOR: "BatchMajorPadded",
}


def _network(session: Session, problem: Recurrent) -> Descriptor:
    return session.configured(
        "RNNDescriptor",
        problem.hidden_size,
        problem.layers,
        ENUMS["miopenRNNskip" if problem.skip_input else "miopenRNNlinear"],
        ENUMS["miopenRNNbidirection" if problem.bidirectional else "miopenRNNunidirection"],
        ENUMS[f"miopen{_CELLS[problem.mode]}"],
        ENUMS["miopenRNNwithBias" if problem.bias else "miopenRNNNoBias"],
        ENUMS["miopenRNNdefault"],
        TYPES[problem.dtype.name],
    )


def _places(plan: Plan, problem: Recurrent) -> Mapping[str, At | None]:
    """The outputs of the earlier passes go to the workspace. Only an LSTM has `cx` and its kin."""
    places: dict[str, At | None] = dict.fromkeys(("cx", "cy", "dcx", "dcy"))
    places |= {name: At(name) for name in plan.tensors}
    for each in ("", *problem.states):
        if problem.direction != "fwd":
            places[f"{each}y"] = plan.region(f"{each}y", plan.tensors[f"d{each}y"].nbytes)
        if problem.direction == "bwd_weights":
            places[f"d{each}x"] = plan.region(f"d{each}x", plan.tensors[f"{each}x"].nbytes)
    return places


def rnn(session: Session, problem: Rnn) -> Solution:
    plan, dtype = Plan(session, problem, _TYPES), problem.dtype.name
    network, at = _network(session, problem), _places(plan, problem)
    padded = problem.layout != PACKED
    padding = ENUMS["miopenRNNIOWithPadding" if padded else "miopenRNNIONotPadded"]
    session.calls.SetRNNPaddingMode(network, padding)

    @functools.cache
    def step(samples: int, width: int) -> Descriptor:
        return session.describe(TYPES[dtype], (samples, width), (width, 1))

    counts = problem.live.sum(1).tolist()
    xs = [step(samples, problem.input_size) for samples in counts]
    ys = [step(samples, problem.ways * problem.hidden_size) for samples in counts]
    state, weights = plan.descriptor("hx"), session.create("TensorDescriptor")
    handle = session.handle.current()
    session.calls.GetRNNParamsDescriptor(handle, network, xs[0], weights, TYPES[dtype])

    def states(*names: str) -> tuple[object, ...]:
        return tuple((state, at[name]) for name in names)

    head, x, y, w = (network, problem.steps), (xs, at["x"]), (ys, at["y"]), (weights, at["w"])
    forward = head, x, states("hx", "cx"), w, y, states("hy", "cy")
    reserve = () if problem.inference else plan.scratch("GetRNNTrainingReserveSize", head, xs)
    spaces = plan.scratch("GetRNNWorkspaceSize", head, xs), reserve
    name = "RNNForwardInference" if problem.inference else "RNNForwardTraining"
    passes = [session.call(name, forward, spaces)]
    if problem.direction != "fwd":
        given = y, (ys, at["dy"]), states("dhy", "dcy"), w, states("hx", "cx")
        found = (xs, at["dx"]), states("dhx", "dcx")
        passes.append(session.call("RNNBackwardData", head, given, found, spaces))
    if problem.direction == "bwd_weights":
        tensors = x, states("hx"), y, (weights, at["dw"])
        passes.append(session.call("RNNBackwardWeights", head, tensors, spaces))
    elif padded and problem.lengths:
        # These calls leave the padding as it is.
        passes.insert(0, plan.clear("y" if problem.direction == "fwd" else "dx"))
    return plan.solution(after(*passes))


def _sequence(session: Session, problem: RnnSeq, width: int) -> Descriptor:
    """miopen.h calls the marker unused, but without it the padding gets the workspace's bytes."""
    descriptor = session.create("SeqTensorDescriptor")
    kind = TYPES[problem.dtype.name], ENUMS[f"miopenRNNData{_LAYOUTS[problem.layout]}"]
    sizes, lengths = ints((problem.steps, problem.batch, width)), ints(problem.sample_lengths)
    session.calls.SetRNNDataSeqTensorDescriptor(descriptor, *kind, *sizes, lengths, ZERO)
    return descriptor


def _spaces(session: Session, network: Descriptor, x: Descriptor, mode: int) -> tuple[int, int]:
    workspace, reserve = ctypes.c_size_t(), ctypes.c_size_t()
    answers = ctypes.byref(workspace), ctypes.byref(reserve)
    session.calls.GetRNNTempSpaceSizes(session.handle.current(), network, x, mode, *answers)
    return workspace.value, reserve.value


def rnn_seq(session: Session, problem: RnnSeq) -> Solution:
    plan = Plan(session, problem, _TYPES)
    network, at = _network(session, problem), _places(plan, problem)
    xs = _sequence(session, problem, problem.input_size)
    ys = _sequence(session, problem, problem.ways * problem.hidden_size)
    state, weight_bytes = plan.descriptor("hx"), plan.tensors["w"].nbytes
    mode = ENUMS["miopenRNNInference" if problem.inference else "miopenRNNTraining"]
    workspace, _ = _spaces(session, network, xs, mode)
    # Inference is told that it needs no reserve space, and is then refused without training's.
    _, reserve = _spaces(session, network, xs, ENUMS["miopenRNNTraining"])
    reserved = plan.region("reserve", reserve), reserve
    spaces = plan.region("scratch", workspace), workspace, reserved

    def states(*names: str) -> tuple[object, ...]:
        return tuple((state, *(at[name.format(each)] for name in names)) for each in "hc")

    x, y, w = (xs, at["x"]), (ys, at["y"]), (at["w"], weight_bytes)
    passes = [session.call("RNNForward", network, mode, x, states("{}x", "{}y"), y, w, spaces)]
    if problem.direction != "fwd":
        given = y, at["dy"], states("{}x", "d{}y", "d{}x"), xs, at["dx"], w
        passes.append(session.call("RNNBackwardSeqData", network, given, spaces))
    if problem.direction == "bwd_weights":
        tensors = x, state, at["hx"], y, at["dw"], weight_bytes
        passes.append(session.call("RNNBackwardWeightsSeqTensor", network, tensors, spaces))
    return plan.solution(after(*passes))
