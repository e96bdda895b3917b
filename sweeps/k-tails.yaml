# Long K with a short tail, where split-K solutions drop terms. For a GPU.
# yaml-language-server: $schema=sweep.schema.json
#
# 11520 is a multiple of 64. On Hopper, cuBLASLt 13.1.0's default sums 11528 ones to 11520.
problems:
  - &tails
    op: gemm
    m: 32
    n: 32
    k: [11520, 11528, 11536, 11552]
    trans: [NN, TN]
    dtype: {a: f16, d: f32}
  - {<<: *tails, m: 128, n: 128, k: 11528}
  - {<<: *tails, m: 8, n: 1, k: 11528}
init: One
