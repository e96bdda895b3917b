"""What miopen.h declares for `ops.losses`."""

from kernelsweep.libraries.miopen.declared.shorthand import descriptors, numbered

_LABELS = "*int *int *int"
_CTC = "CTCLossAlgo CTCLossDescriptor"
_MARGIN = "long float LossReductionMode"

WORDS: dict[str, str] = {
    **descriptors("CTCLossDescriptor"),
    "SetCTCLossDescriptor": "CTCLossDescriptor DataType int bool",
    "GetCTCLossWorkspaceSize": f"Handle Tensor Tensor {_LABELS} {_CTC} size_t*",
    "CTCLoss": f"Handle in {_LABELS} void* out {_CTC} scratch",
    "GetSoftMarginLossForwardWorkspaceSize": (
        "Handle Tensor Tensor Tensor LossReductionMode size_t*"
    ),
    "SoftMarginLossForward": "Handle in in out LossReductionMode scratch",
    "SoftMarginLossBackward": "Handle in in in out LossReductionMode",
    "GetMultiMarginLossForwardWorkspaceSize": (
        f"Handle Tensor Tensor Tensor Tensor {_MARGIN} size_t*"
    ),
    "MultiMarginLossForward": f"Handle in in in out {_MARGIN} scratch",
}
ENUMS: dict[str, int] = {
    "MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC": 0,
    **numbered("MIOPEN_LOSS_REDUCTION_", "NONE SUM MEAN"),
}
