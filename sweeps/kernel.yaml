# Your own C kernel with a parameter grid, beside NumPy's BLAS.
# yaml-language-server: $schema=sweep.schema.json
device: cpu
problems:
  - op: gemm
    m: [64, 100]
    n: 96
    k: [128, 131]
    trans: [NN, TN]
bounds_check: GuardPageAll
libraries:
  - numpy
  - kernel: kernel.c
    parameters:
      ROWS: [4, 16, 32]
      COLUMNS: [1, 4]
    restrictions: dtype != "i8x4"
