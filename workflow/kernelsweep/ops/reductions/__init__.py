"""Ops that reduce dimensions."""

from kernelsweep.ops.reductions.calculation import ReduceCalculation
from kernelsweep.ops.reductions.extreme import ReduceExtreme
from kernelsweep.ops.reductions.kthvalue import KthValue
from kernelsweep.ops.reductions.reduce import Reduce

OPS = (Reduce, ReduceExtreme, ReduceCalculation, KthValue)
