"""Ops that reduce dimensions."""

OPS = ()
