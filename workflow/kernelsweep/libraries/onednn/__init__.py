"""oneDNN on the CPU."""

OPS = (
    "gemm",
    "conv",
    "pool",
    "lrn",
    "activ",
    "tensorop",
    "prelu",
    "dropout",
    "softmax",
    "bnorm",
    "layernorm",
    "t5layernorm",
    "groupnorm",
    "reduce",
    "reducecalculation",
    "cat",
    "glu",
    "rnn",
    "rnn_seq",
)
