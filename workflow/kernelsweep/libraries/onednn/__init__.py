"""oneDNN on the CPU."""

CALLS = {
    "conv": "conv:convolution",
    "pool": "windows:pool",
    "lrn": "windows:lrn",
    "activ": "elementwise:activ",
    "tensorop": "elementwise:tensorop",
    "prelu": "elementwise:prelu",
    "dropout": "elementwise:dropout",
    "softmax": "normalisation:softmax",
    "bnorm": "normalisation:bnorm",
    "layernorm": "normalisation:layernorm",
    "t5layernorm": "normalisation:t5layernorm",
    "groupnorm": "normalisation:groupnorm",
    "reduce": "reductions:reduce",
    "reducecalculation": "reductions:reducecalculation",
    "cat": "indexing:cat",
    "glu": "indexing:glu",
    "rnn": "recurrent:network",
    "rnn_seq": "recurrent:network",
}
"""The function that makes each op's `Call`. By name, so that a worker imports only its own."""

OPS = ("gemm", *CALLS)
