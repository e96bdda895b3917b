# The speed benchmarks' problems whose default takes under 50 us on an H100.
device: cuda
libraries: [cublaslt]
solutions: all
problems:
  - &llama {op: gemm, m: [1024, 4096], n: [1, 16, 512], k: 4096, trans: TN, dtype: bf16}
  - {<<: *llama, m: 14336, n: [1, 16]}
  - {<<: *llama, m: 4096, n: [1, 16, 64], k: 14336}
  - {<<: *llama, m: 6144, n: 16}
  - {op: gemm, m: 1760, n: 128, k: 1760, dtype: f16}
  - {op: gemm, m: 35, n: 8457, k: 2048, dtype: f16}
  - {op: gemm, m: 1024, n: 700, k: 512, dtype: f16}
  - {op: gemm, m: 64, n: 64, k: 10024, trans: NT}
  - {op: gemm, m: 2560, n: 64, k: 2560}
  - {op: gemm, m: 234, n: 123, k: 634}
