# A tiled GEMM for AMD and NVIDIA GPUs with its parameter grid, beside the vendor's library.
# yaml-language-server: $schema=sweep.schema.json
problems:
  - {op: gemm, m: 64, n: 64, k: 1024, trans: &all [NN, NT, TN, TT]}
  - {op: gemm, m: 2048, n: [32, 2048], k: 256, trans: *all}
  - {op: gemm, m: 4096, n: 4096, k: 4096}
libraries:
  - kernel: tile_gemm.hip
    parameters:
      MT_M: [64, 32, 128, 256]
      MT_N: [64, 32, 128]
      DEPTH: [16, 8]
      TT_M: [4, 8, 16]
      TT_N: [4, 8]
      SPLIT: [1, 8]
    restrictions:
      - dtype == "f32" or dtype == "f16" or dtype == "bf16"
      - 64 <= MT_M // TT_M * (MT_N // TT_N) <= 256
      # Two stages, within the 48 KiB of static shared memory that every GPU has.
      - 8 * DEPTH * (MT_M + MT_N + 8) <= 49152
      # These only keep the sweep short.
      - MT_N <= MT_M <= 2 * MT_N and TT_N <= TT_M <= 2 * TT_N and 8 * TT_M <= MT_M
      - DEPTH == 16 or MT_N == 128
      - SPLIT == 1 or MT_M <= 64 and k >= 2 * SPLIT * DEPTH
    arguments: [a, b, c, d, alpha, beta, m, n, k, lda, ldb, ldc, ldd,
                stride_a, stride_b, stride_c, stride_d, workspace]
    grid: [(m / MT_M) * (n / MT_N) * batch, SPLIT]
    block: MT_M // TT_M * (MT_N // TT_N)
    workspace: (SPLIT > 1) * SPLIT * m * n * batch * 4
    then:
      entry: reduce
      arguments: [workspace, c, d, alpha, beta, m, n, ldc, ldd, batch, stride_c, stride_d]
      grid: (SPLIT > 1) * (m * n * batch / 256)
      block: 256
  - vendor
