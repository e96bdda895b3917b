"""The device kernels' source text."""

from importlib import resources


def kernel_source(*names: str, **macros: int) -> str:
    folder = resources.files("kernelsweep.devices").joinpath("kernels")
    defines = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    return defines + "".join(folder.joinpath(name).read_text() for name in names)
