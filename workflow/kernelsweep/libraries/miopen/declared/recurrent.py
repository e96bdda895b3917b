"""What miopen.h declares for `ops.recurrent`."""

from kernelsweep.libraries.miopen.declared.shorthand import descriptors, numbered

_NET = "Handle RNNDescriptor"
_SEQ = "SeqTensorDescriptor"
_STEPS_IN, _STEPS_OUT = "*Tensor *void", "*Tensor void*"
_FORWARD = f"{_NET} int {_STEPS_IN} in in in {_STEPS_OUT} out out scratch"

WORDS: dict[str, str] = {
    **descriptors("RNNDescriptor", _SEQ),
    "SetRNNDescriptor": (
        "RNNDescriptor int int RNNInputMode RNNDirectionMode RNNMode RNNBiasMode RNNAlgo DataType"
    ),
    # With a descriptor for each step
    "SetRNNPaddingMode": "RNNDescriptor RNNPaddingMode",
    "GetRNNParamsDescriptor": f"{_NET} Tensor Tensor DataType",
    "GetRNNWorkspaceSize": f"{_NET} int *Tensor size_t*",
    "GetRNNTrainingReserveSize": f"{_NET} int *Tensor size_t*",
    "RNNForwardInference": _FORWARD,
    "RNNForwardTraining": f"{_FORWARD} scratch",
    "RNNBackwardData": (
        f"{_NET} int {_STEPS_IN} {_STEPS_IN} in in in in in {_STEPS_OUT} out out scratch scratch"
    ),
    "RNNBackwardWeights": f"{_NET} int {_STEPS_IN} in {_STEPS_IN} out scratch *void size_t",
    # With one descriptor for all steps
    "SetRNNDataSeqTensorDescriptor": f"{_SEQ} DataType RNNBaseLayout int int int *int void*",
    "GetRNNTempSpaceSizes": f"{_NET} {_SEQ} RNNFWDMode size_t* size_t*",
    "RNNForward": (
        f"{_NET} RNNFWDMode {_SEQ} *void in void* in void* {_SEQ} void* *void size_t "
        "scratch scratch"
    ),
    "RNNBackwardSeqData": (
        f"{_NET} {_SEQ} *void *void in *void void* in *void void* {_SEQ} void* *void size_t "
        "scratch scratch"
    ),
    "RNNBackwardWeightsSeqTensor": (
        f"{_NET} {_SEQ} *void in {_SEQ} *void void* size_t scratch *void size_t"
    ),
}
ENUMS: dict[str, int] = {
    **numbered("miopen", "RNNRELU RNNTANH LSTM GRU"),
    **numbered("miopenRNN", "linear skip"),
    **numbered("miopenRNN", "unidirection bidirection"),
    **numbered("miopenRNN", "NoBias withBias"),
    "miopenRNNdefault": 0,
    **numbered("miopenRNNIO", "NotPadded WithPadding"),
    **numbered("miopenRNN", "Training Inference"),
    **numbered("miopenRNNData", "SeqMajorNotPadded SeqMajorPadded BatchMajorPadded", 1),
}
