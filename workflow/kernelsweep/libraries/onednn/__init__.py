"""oneDNN on the CPU."""

OPS = ("gemm", "conv")
