# The bf16 GEMMs of a Llama-3-8B-shaped model at 1, 16 and 512 tokens, and one long, thin f32 GEMM.
# yaml-language-server: $schema=sweep.schema.json
#
# calls are per forward pass of 32 layers, with a 32,000-token vocabulary. The last problem is the
# one in rocBLAS's user-driven tuning example.
problems:
  - &linear # query and output projections
    op: gemm
    m: 4096
    n: [1, 16, 512]
    k: 4096
    trans: TN
    dtype: bf16
    calls: 64
  - {<<: *linear, m: 1024} # key and value projections
  - {<<: *linear, m: 14336} # gate and up projections
  - {<<: *linear, k: 14336, calls: 32} # down projection
  - {<<: *linear, m: 32000, calls: 1} # vocabulary
  - {op: gemm, m: 64, n: 64, k: 10024, trans: NT, alpha: 1.1, beta: 0.9}
solutions: all
