"""MIOpen, through its C API."""

OPS = ("conv",)
