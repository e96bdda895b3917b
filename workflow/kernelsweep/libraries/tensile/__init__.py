"""Tensile, which generates the kernels of both rocBLAS and hipBLASLt."""
