# Thirty shapes that table_shapes.yaml lacks, drawn at random with log-uniform sizes: twenty with
# its m and k, and ten with others. None was used to develop the guess. See held_out.py.
problems:
  - {op: gemm, m: 8192, n: 235, k: 2048, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: 202, k: 8192, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: 97, k: 8192, trans: TN, dtype: bf16}
  - {op: gemm, m: 8192, n: 76, k: 2048, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: 450, k: 8192, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: 416, k: 8192, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: 9, k: 8192, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: 288, k: 2048, trans: TN, dtype: bf16}
  - {op: gemm, m: 8192, n: 28, k: 2048, trans: TN, dtype: bf16}
  - {op: gemm, m: 8192, n: 355, k: 2048, trans: TN, dtype: bf16}
  - {op: gemm, m: 8192, n: 324, k: 2048, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: 5, k: 8192, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: 5, k: 2048, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: 94, k: 8192, trans: TN, dtype: bf16}
  - {op: gemm, m: 2048, n: 304, k: 5888, trans: TN, dtype: bf16}
  - {op: gemm, m: 5248, n: 330, k: 5632, trans: TN, dtype: bf16}
  - {op: gemm, m: 5760, n: 10, k: 7936, trans: TN, dtype: bf16}
  - {op: gemm, m: 7680, n: 3, k: 5376, trans: TN, dtype: bf16}
  - {op: gemm, m: 5120, n: 19, k: 3840, trans: TN, dtype: bf16}
  - {op: gemm, m: 3456, n: 371, k: 3584, trans: TN, dtype: bf16}
  - {op: gemm, m: 2560, n: 80, k: 2560}
  - {op: gemm, m: 2560, n: 203, k: 2560}
  - {op: gemm, m: 2560, n: 24, k: 2560}
  - {op: gemm, m: 1024, n: 185, k: 1024}
  - {op: gemm, m: 2560, n: 123, k: 2560}
  - {op: gemm, m: 2560, n: 20, k: 2560}
  - {op: gemm, m: 2880, n: 95, k: 1536}
  - {op: gemm, m: 1600, n: 77, k: 1728}
  - {op: gemm, m: 1152, n: 14, k: 1536}
  - {op: gemm, m: 2816, n: 69, k: 832}
libraries:
  - cublaslt
  - {table: ../../results/table/table.json, label: picks}
