"""The functions in miopen.h that are used here. Both ctypes and the ABI check read this table.

A word is a parameter's type. One with a capital is MIOpen's own: `Handle` is `miopenHandle_t`.
A `*` before it marks a pointer to const, and one after it a plain pointer. `in` and `out` are a
tensor's descriptor and its address; `scratch` is an address and a size.
"""

from collections.abc import Iterator

from kernelsweep.libraries.miopen.declared import FAMILIES
from kernelsweep.libraries.miopen.declared.shorthand import descriptors

_PAIRS = {"in": "Tensor *void", "out": "Tensor void*", "scratch": "void* size_t"}
_SHORT = {
    "Tensor": "TensorDescriptor",
    "Conv": "ConvolutionDescriptor",
    "Plan": "FusionPlanDescriptor",
    "Op": "FusionOpDescriptor",
    "Args": "OperatorArgs",
    "Stream": "AcceleratorQueue",
}

CONV_DIRECTIONS = {"fwd": "Forward", "bwd_data": "BackwardData", "bwd_weights": "BackwardWeights"}

_PROBLEM = "Handle Tensor Tensor Conv Tensor"
_CONV_STEPS = {
    "GetSolutionCount": f"{_PROBLEM} size_t*",
    "GetSolution": f"{_PROBLEM} size_t size_t* ConvSolution*",
    "GetSolutionWorkspaceSize": f"{_PROBLEM} uint64_t size_t*",
    "CompileSolution": f"{_PROBLEM} uint64_t",
    "Immediate": "Handle in in Conv out scratch uint64_t",
}
_SETTING = "Args Op *void *void"
_WORDS = {
    "GetVersion": "size_t* size_t* size_t*",
    "CreateWithStream": "Handle* Stream",
    "SetStream": "Handle Stream",
    **descriptors("TensorDescriptor", "ConvolutionDescriptor"),
    **descriptors("ActivationDescriptor", "OperatorArgs"),
    "SetTensorDescriptor": "Tensor DataType int *int *int",
    "SetNdTensorDescriptorWithLayout": "Tensor DataType TensorLayout *int int",
    # Convolution
    "InitConvolutionNdDescriptor": "Conv int *int *int *int ConvolutionMode",
    "SetConvolutionGroupCount": "Conv int",
    "SetConvolutionAttribute": "Conv ConvolutionAttrib int",
    "SetTransposeConvNdOutputPadding": "Conv int *int",
    **{
        f"Convolution{direction}{step}": words
        for direction in CONV_DIRECTIONS.values()
        for step, words in _CONV_STEPS.items()
    },
    "ConvolutionForwardBias": "Handle *void in *void out",
    "ConvolutionBackwardBias": "Handle *void in *void out",
    # Find 2.0
    "CreateConvProblem": "Problem* Conv ProblemDirection",
    "SetProblemTensorDescriptor": "Problem TensorArgumentId Tensor",
    "DestroyProblem": "Problem",
    "FindSolutions": "Handle Problem FindOptions Solution* size_t* size_t",
    "GetSolutionSolverId": "Solution uint64_t*",
    "DestroySolution": "Solution",
    # Fusion
    "CreateFusionPlan": "Plan* FusionDirection Tensor",
    "DestroyFusionPlan": "Plan",
    "CreateOpConvForward": "Plan Op* Conv Tensor",
    "CreateOpBiasForward": "Plan Op* Tensor",
    "CreateOpBatchNormInference": "Plan Op* BatchNormMode Tensor",
    "CreateOpActivationForward": "Plan Op* ActivationMode",
    "CompileFusionPlan": "Handle Plan",
    "SetOpArgsConvForward": f"{_SETTING} *void",
    "SetOpArgsBiasForward": f"{_SETTING} *void",
    "SetOpArgsBatchNormInference": f"{_SETTING} *void *void *void *void double",
    "SetOpArgsActivForward": f"{_SETTING} double double double",
    "ExecuteFusionPlan": "Handle Plan in out Args",
    "SetActivationDescriptor": "ActivationDescriptor ActivationMode double double double",
    "ConvolutionBiasActivationForward": (
        "Handle *void in in Conv ConvFwdAlgorithm scratch *void in in ActivationDescriptor out"
    ),
    **{name: words for family in FAMILIES for name, words in family.WORDS.items()},
}


def _types(words: str) -> Iterator[str]:
    for word in words.split():
        if word in _PAIRS:
            yield from _types(_PAIRS[word])
            continue
        name = word.strip("*")
        kind = f"miopen{_SHORT.get(name, name)}_t" if name[0].isupper() else name
        kind = "unsigned long long" if kind == "ulonglong" else kind
        yield kind + " const *" * word.count("*", 0, word.index(name)) + " *" * word.endswith("*")


SIGNATURES = {name: list(_types(words)) for name, words in _WORDS.items()}
"""In C, by the function's name less `miopen`."""
