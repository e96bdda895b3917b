"""Ops that split, join and pick."""

from kernelsweep.ops.indexing.glu import Glu

OPS = (Glu,)
