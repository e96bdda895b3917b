"""Recurrent networks."""

from kernelsweep.ops.recurrent.rnn import Rnn, RnnSeq

OPS = (Rnn, RnnSeq)
