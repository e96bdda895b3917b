"""Ops over a sliding window."""

OPS = ()
