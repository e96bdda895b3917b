# A first look: a few f32 GEMMs on whatever device and libraries are present.
# yaml-language-server: $schema=sweep.schema.json
problems:
  # Skinny shapes are where a library's default is most often beaten.
  - op: gemm
    m: [1, 16]
    n: 1024
    k: 1024
    trans: [NN, TN]
    calls: 100
  - op: gemm
    m: 1024
    n: [1, 16]
    k: 1024
    trans: TN
    calls: 100
  - op: gemm
    m: 234
    n: 123
    k: 634
    lda: 245
    beta: 1.5
  - op: gemm
    m: 256
    n: 256
    k: 256
    dtype: [f32, bf16]
init: [Uniform, TrigSin]
bounds_check: [Disable, GuardPageAll]
