# The speed benchmarks' problems whose solutions take under 50 us on average, on an H100.
device: cuda
libraries: [cublaslt]
solutions: all
problems:
  - {op: gemm, m: 1024, n: [1, 16, 512], k: 4096, trans: TN, dtype: bf16}
  - {op: gemm, m: 1760, n: 128, k: 1760, dtype: f16}
  - {op: gemm, m: 1024, n: 700, k: 512, dtype: f16}
  - {op: gemm, m: 234, n: 123, k: 634}
