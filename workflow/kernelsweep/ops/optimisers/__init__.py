"""Optimisers' steps."""

OPS = ()
