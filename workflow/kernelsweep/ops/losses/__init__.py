"""Loss functions."""

OPS = ()
