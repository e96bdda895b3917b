"""What miopen.h declares for `ops.normalisation`."""

from kernelsweep.libraries.miopen.declared.shorthand import numbered

_SOFTMAX = "*void out SoftmaxAlgorithm SoftmaxMode"
_BATCH = "Handle BatchNormMode void* void* in out Tensor void* void*"
WORDS = {
    "SoftmaxForward_V2": f"Handle *void in {_SOFTMAX}",
    "SoftmaxBackward_V2": f"Handle *void in in {_SOFTMAX}",
    "BatchNormalizationForwardTraining": f"{_BATCH} double void* void* double void* void*",
    "BatchNormalizationForwardInference": f"{_BATCH} void* void* double",
    "BatchNormalizationBackward": (
        "Handle BatchNormMode *void *void *void *void in in out in void* void* double *void *void"
    ),
    "LayerNormForward": "Handle NormMode in in in float int32_t out out out",
    "AddLayerNormForward": "Handle NormMode in in in in float int32_t out out out",
    "GroupNormForward": "Handle NormMode in in in uint64_t float out out out",
    "T5LayerNormForward": "Handle NormMode in in float out out",
    "GetT5LayerNormBackwardWorkspaceSize": f"Handle NormMode {'Tensor ' * 6} size_t*",
    "T5LayerNormBackward": "Handle NormMode scratch in in in in out out",
}
ENUMS = {
    **numbered("MIOPEN_SOFTMAX_", "FAST ACCURATE LOG"),
    **numbered("MIOPEN_SOFTMAX_MODE_", "INSTANCE CHANNEL"),
    **numbered(
        "MIOPEN_",
        "ELEMENTWISE_AFFINE WEIGHT_BIAS ELEMENTWISE_AFFINE_FUSED_ADD WEIGHT_BIAS_FUSED_ADD "
        "ELEMENTWISE_AFFINE_T5 WEIGHT_BIAS_T5",
    ),
}
