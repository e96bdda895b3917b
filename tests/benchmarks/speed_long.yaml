# The speed benchmarks' other problems.
device: cuda
libraries: [cublaslt]
solutions: all
problems:
  - &llama {op: gemm, m: [4096, 14336, 32000], n: [1, 16, 512], k: 4096, trans: TN, dtype: bf16}
  - {<<: *llama, m: 4096, n: [1, 16, 64, 512], k: 14336}
  - {<<: *llama, m: 6144, n: 16}
  - {<<: *llama, m: 28672, n: 128}
  - {<<: *llama, m: 4096, n: 4096}
  - {op: gemm, m: 35, n: 8457, k: 2048, dtype: f16}
  - {op: gemm, m: 64, n: 64, k: 10024, trans: NT}
  - {op: gemm, m: 2560, n: 64, k: 2560}
