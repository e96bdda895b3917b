# Every rocBLAS solution on both backends, timed as rocblas-bench does. Needs an AMD GPU.
# yaml-language-server: $schema=sweep.schema.json
device: hip
problems:
  - {op: gemm, m: 64, n: 64, k: 10024, trans: NT, alpha: 1.1, beta: 0.9, c_equals_d: true}
libraries:
  - {name: rocblas, backend: tensile}
  - {name: rocblas, backend: hipblaslt}
solutions: all
protocol: bench
