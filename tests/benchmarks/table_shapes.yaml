# The shapes that a cuBLASLt table is made from, for held_out.py.
problems:
  - {op: gemm, m: [2048, 8192], n: &tokens [1, 4, 16, 32, 64, 128, 256, 512], k: 2048, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: *tokens, k: 8192, trans: TN, dtype: bf16}
  - {op: gemm, m: 1024, n: &columns {start: 8, stop: 256, times: 2}, k: 1024}
  - {op: gemm, m: 2560, n: *columns, k: 2560}
libraries: cublaslt
