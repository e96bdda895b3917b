"""Convolution."""

OPS = ()
