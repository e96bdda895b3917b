"""What miopen.h declares for `ops.elementwise`."""

from kernelsweep.libraries.miopen.declared.shorthand import descriptors, numbered

_PASSES = ("Forward", "Backward")
WORDS = {
    "ActivationForward": "Handle ActivationDescriptor *void in *void out",
    "ActivationBackward": "Handle ActivationDescriptor *void in in in *void out",
    "OpTensor": "Handle TensorOp *void in *void in *void out",
    "SetTensor": "Handle out *void",
    "ScaleTensor": "Handle out *void",
    **descriptors("DropoutDescriptor"),
    "DropoutGetStatesSize": "Handle size_t*",
    "SetDropoutDescriptor": "DropoutDescriptor Handle float scratch ulonglong bool bool RNGType",
    **{f"Dropout{each}": "Handle DropoutDescriptor Tensor in out scratch" for each in _PASSES},
    "GetPReLUBackwardWorkspaceSize": "Handle Tensor Tensor size_t*",
    "PReLUBackward": "Handle scratch in in in out out",
    **{f"RoPE{each}": "Handle in in in out" for each in _PASSES},
}
ENUMS = {**numbered("miopenTensorOp", "Add Mul Min Max"), "MIOPEN_RNG_PSEUDO_XORWOW": 0}
