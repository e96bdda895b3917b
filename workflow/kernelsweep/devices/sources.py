"""The device kernels' source text."""

from importlib import resources


def kernel_source(name: str) -> str:
    return resources.files("kernelsweep.devices").joinpath("kernels", name).read_text()
