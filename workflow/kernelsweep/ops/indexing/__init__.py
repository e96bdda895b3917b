"""Ops that split, join and pick."""

from kernelsweep.ops.indexing.cat import Cat
from kernelsweep.ops.indexing.getitem import GetItem
from kernelsweep.ops.indexing.glu import Glu

OPS = (Cat, GetItem, Glu)
