"""The values in miopen.h that are used here, under the header's own names for the ABI check."""

from kernelsweep.libraries.miopen.declared import FAMILIES
from kernelsweep.libraries.miopen.declared.shorthand import numbered

STATUSES = numbered(
    "miopenStatus",
    "Success NotInitialized InvalidValue BadParm AllocFailed InternalError NotImplemented "
    "UnknownError UnsupportedOp GpuOperationsSkipped VersionMismatch",
)
ENUMS: dict[str, int] = {
    **STATUSES,
    **numbered("miopen", "Half Float Int32 Int8"),
    **numbered("miopen", "BFloat16 Double", 5),
    "miopenInt64": 9,
    **numbered("miopenTensor", "NCHW NHWC CHWN NCHWc4 NCHWc8 CHWNc4 CHWNc8 NCDHW NDHWC"),
    **numbered("miopen", "Convolution Transpose"),
    **numbered("miopenProblemDirection", "Forward Backward BackwardWeights"),
    **numbered("miopenTensorConvolution", "X W Y", 1),
    "miopenConvolutionFwdAlgoImplicitGEMM": 5,
    "miopenVerticalFusion": 0,
    **numbered("miopenBN", "PerActivation Spatial"),
    **numbered(
        "miopenActivation",
        "PASTHRU LOGISTIC TANH RELU SOFTRELU ABS POWER CLIPPEDRELU LEAKYRELU ELU",
    ),
    **{name: value for family in FAMILIES for name, value in family.ENUMS.items()},
}

MATH_TYPE, ALLOW_TF32, STRICT_F32 = 3, 0, 1
"""MIOPEN_CONVOLUTION_ATTRIB_MATH_TYPE with miopenMathDefault and miopenMathPedantic. They are newer
than the header of ROCm 7.2, so the ABI check leaves them out."""

TYPES = {
    "f16": ENUMS["miopenHalf"],
    "f32": ENUMS["miopenFloat"],
    "f64": ENUMS["miopenDouble"],
    "bf16": ENUMS["miopenBFloat16"],
    "i8": ENUMS["miopenInt8"],
    "i32": ENUMS["miopenInt32"],
}
ACTIVATIONS = {
    "none": ENUMS["miopenActivationPASTHRU"],
    "softplus": ENUMS["miopenActivationSOFTRELU"],
    **{
        name: ENUMS["miopenActivation" + name.replace("_", "").upper()]
        for name in (
            "logistic",
            "tanh",
            "relu",
            "abs",
            "power",
            "clipped_relu",
            "leaky_relu",
            "elu",
        )
    },
}
NORM_MODES = {"per_activation": ENUMS["miopenBNPerActivation"], "spatial": ENUMS["miopenBNSpatial"]}
