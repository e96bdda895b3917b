"""PyTorch, on our buffers. Each family of ops has a module of adapters here, under its name."""

_ADAPTED = {
    "gemm": ("gemm",),
    "conv": ("conv",),
    "windows": ("pool", "lrn"),
    "normalisation": ("softmax", "bnorm", "layernorm", "addlayernorm", "t5layernorm", "groupnorm"),
    "elementwise": ("activ", "tensorop", "dropout", "prelu", "rope"),
    "reductions": ("reduce", "reduceextreme", "reducecalculation", "kthvalue"),
    "indexing": ("cat", "getitem", "glu"),
    "losses": ("ctc", "softmarginloss", "multimarginloss"),
    "optimisers": ("adam", "adamw", "transformersadamw"),
    "recurrent": ("rnn", "rnn_seq"),
}
MODULES = {op: module for module, ops in _ADAPTED.items() for op in ops}
"""Where each op's adapter is. By name, so that a worker imports only its own."""

OPS = tuple(MODULES)
