"""What miopen.h declares for `ops.reductions`."""

from kernelsweep.libraries.miopen.declared.shorthand import descriptors, numbered

WORDS: dict[str, str] = {
    **descriptors("ReduceTensorDescriptor"),
    "SetReduceTensorDescriptor": (
        "ReduceTensorDescriptor ReduceTensorOp DataType NanPropagation ReduceTensorIndices "
        "IndicesType"
    ),
    "GetReductionWorkspaceSize": "Handle ReduceTensorDescriptor Tensor Tensor size_t*",
    "ReduceTensor": "Handle ReduceTensorDescriptor scratch scratch *void in *void out",
    "ReduceExtremeForward": "Handle in int32_t ReduceExtremeOp out out",
    "GetReduceCalculationWorkspaceSize": "Handle Tensor int32_t ReduceCalculationOp Tensor size_t*",
    "ReduceCalculationForward": (
        "Handle ReduceCalculationNanPropagation scratch in int32_t ReduceCalculationOp out"
    ),
    "KthvalueForward": "Handle in out Tensor size_t* size_t int32_t bool",
}
ENUMS: dict[str, int] = {
    **numbered("MIOPEN_REDUCE_TENSOR_", "ADD MUL MIN MAX AMAX AVG NORM1 NORM2"),
    **numbered("MIOPEN_", "NOT_PROPAGATE_NAN PROPAGATE_NAN"),
    **numbered("MIOPEN_REDUCE_TENSOR_", "NO_INDICES FLATTENED_INDICES"),
    "MIOPEN_32BIT_INDICES": 0,
    **numbered("MIOPEN_REDUCE_EXTREME_", "ARGMIN ARGMAX MIN MAX", 1),
    **numbered("MIOPEN_REDUCE_CALCULATION_", "NOT_PROPAGATE_NAN PROPAGATE_NAN"),
    **numbered("MIOPEN_REDUCE_CALCULATION_", "PROD SUM", 1),
}
