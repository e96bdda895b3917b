"""MIOpen's calls for the ops that split, join and pick."""

from kernelsweep.libraries.base import Solution
from kernelsweep.libraries.miopen.api import ints
from kernelsweep.libraries.miopen.enums import TYPES
from kernelsweep.libraries.miopen.ops.adapter import adapter
from kernelsweep.libraries.miopen.ops.plan import UP_TO_F32, Plan
from kernelsweep.libraries.miopen.session import At, Session
from kernelsweep.ops.indexing.cat import Cat
from kernelsweep.ops.indexing.getitem import GetItem
from kernelsweep.ops.indexing.glu import Glu


@adapter(Cat)
def cat(session: Session, problem: Cat) -> Solution:
    plan = Plan(session, problem, (*UP_TO_F32, "f64"), "outputs of 1,000,000 elements or more")
    names = list(problem.inputs)
    inputs = len(names), [plan.descriptor(name) for name in names], [At(name) for name in names]
    return plan.solution(session.call("CatForward", inputs, plan["y"], problem.dim))


@adapter(GetItem)
def getitem(session: Session, problem: GetItem) -> Solution:
    """MIOpen adds to `dx`. Clearing it is part of the op, and so is timed."""
    plan = Plan(session, problem, UP_TO_F32, "about 400 indices for each place that they pick from")
    plan.require_view("dx")
    described = 1, [plan.descriptor("index")]
    error = session.describe(TYPES["i32"], (1,), (1,)), plan.region("error", 4)
    plan.ahead(lambda addresses: session.device.fill(addresses["error"], 0, 4))
    scratch = plan.scratch("GetGetitemWorkspaceSize", described)
    tensors = plan["dy"], described, [At("index")], plan["dx"], error
    call = session.call("GetitemBackward", scratch, tensors, 1, ints([problem.dim]), 0, None, 0)
    return plan.solution(plan.clear("dx"), call)


@adapter(Glu)
def glu(session: Session, problem: Glu) -> Solution:
    plan = Plan(session, problem, UP_TO_F32, "dim 0")
    if problem.direction == "fwd":
        return plan.solution(session.call("GLUForward", plan["x"], plan["y"], problem.dim))
    tensors = plan["x"], plan["dy"], plan["dx"]
    return plan.solution(session.call("GLUBackward", tensors, problem.dim))
