"""MIOpen's calls for the loss functions."""

import ctypes

import numpy as np

from kernelsweep.devices.base import Launch
from kernelsweep.libraries.base import Addresses, Solution
from kernelsweep.libraries.miopen.api import ints
from kernelsweep.libraries.miopen.enums import ENUMS, TYPES
from kernelsweep.libraries.miopen.ops.plan import UP_TO_F32, Plan
from kernelsweep.libraries.miopen.session import At, Session, after
from kernelsweep.ops.losses.ctc import LOGITS, Ctc
from kernelsweep.ops.losses.margins import MultiMarginLoss, SoftMarginLoss


def _reduction(name: str) -> int:
    return ENUMS[f"MIOPEN_LOSS_REDUCTION_{name.upper()}"]


def ctc(session: Session, problem: Ctc) -> Solution:
    """Labels and lengths are on the host. Each call copies them over outside of the stream."""
    plan = Plan(session, problem, ("f32",))
    x, dx, ours = plan["x"], plan["dx"], plan.tensors["labels"]
    steps, counts = map(ints, zip(*problem.samples, strict=True))
    softmax = problem.mode == LOGITS
    settings = session.configured("CTCLossDescriptor", TYPES["f32"], problem.blank, softmax)
    how = ENUMS["MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC"], settings
    # The size depends on the lengths alone, but the query wants labels that fit their steps.
    unrepeated = ints([place % 2 for place in range(ours.elements)])
    scratch = plan.scratch("GetCTCLossWorkspaceSize", x[0], dx[0], unrepeated, counts, steps, how)
    # MIOpen leaves the gradient as it is beyond a sample's last step.
    setup = [plan.clear("dx")] if len(problem.lengths) > 1 else []

    def bind(addresses: Addresses) -> Launch:
        # This also waits for the stream, where a fill of the workspace could undo MIOpen's copy.
        image = session.device.download(addresses["labels"], ours.nbytes)
        labels = (ctypes.c_int * ours.elements).from_buffer_copy(image.tobytes())
        arguments = x, labels, counts, steps, At("loss"), dx, how, scratch
        return session.call("CTCLoss", *arguments)(addresses)

    return plan.solution(after(*setup, bind), capturable=False)


def softmarginloss(session: Session, problem: SoftMarginLoss) -> Solution:
    plan = Plan(session, problem, UP_TO_F32)
    plan.require_view("x")
    x, target, y = plan["x"], plan["target"], plan["y"]
    reduction = _reduction(problem.reduction)
    if problem.direction == "bwd":
        arguments = x, target, plan["dy"], plan["dx"], reduction
        return plan.solution(session.call("SoftMarginLossBackward", *arguments))
    query = "GetSoftMarginLossForwardWorkspaceSize"
    scratch = plan.scratch(query, x[0], target[0], y[0], reduction)
    return plan.solution(session.call("SoftMarginLossForward", x, target, y, reduction, scratch))


def multimarginloss(session: Session, problem: MultiMarginLoss) -> Solution:
    """Its targets have 64 bits, so ours are widened into the workspace beforehand."""
    plan = Plan(session, problem, UP_TO_F32, "up to 31 to 44 classes, by type and layout")
    ours, device = plan.tensors["target"], session.device
    descriptor = session.describe(ENUMS["miopenInt64"], ours.shape, ours.strides)
    target = descriptor, plan.region("wide", 2 * ours.nbytes)

    def widen(addresses: Addresses) -> None:
        narrow = device.download(addresses["target"], ours.nbytes).view(np.int32)
        device.upload(addresses["wide"], narrow.astype(np.int64))

    plan.ahead(widen)
    tensors = plan["x"], target, plan["weight"], plan["y"]
    how = problem.p, problem.margin, _reduction(problem.reduction)
    described = (each for each, _ in tensors)
    scratch = plan.scratch("GetMultiMarginLossForwardWorkspaceSize", *described, how)
    return plan.solution(session.call("MultiMarginLossForward", tensors, how, scratch))
