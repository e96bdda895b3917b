# The speed benchmarks' other problems.
device: cuda
libraries: [cublaslt]
solutions: all
problems:
  - &llama {op: gemm, m: 32000, n: [1, 16, 512], k: 4096, trans: TN, dtype: bf16}
  - {<<: *llama, m: 14336, n: 512}
  - {<<: *llama, m: 4096, n: 512, k: 14336}
  - {<<: *llama, m: 28672, n: 128}
  - {<<: *llama, m: 4096, n: 4096}
