"""Ops that treat each element by itself."""

from kernelsweep.ops.elementwise.activ import Activ
from kernelsweep.ops.elementwise.dropout import Dropout
from kernelsweep.ops.elementwise.prelu import Prelu
from kernelsweep.ops.elementwise.rope import Rope
from kernelsweep.ops.elementwise.tensorop import TensorOp

OPS = (Activ, TensorOp, Dropout, Prelu, Rope)
