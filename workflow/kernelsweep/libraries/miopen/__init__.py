"""MIOpen, through its C API."""

_ADAPTED = {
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

OPS = ("conv", *MODULES)
