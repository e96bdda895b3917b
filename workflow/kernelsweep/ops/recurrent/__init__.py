"""Recurrent networks."""

OPS = ()
