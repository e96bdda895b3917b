"""What miopen.h declares for `ops.windows`."""

from kernelsweep.libraries.miopen.declared.shorthand import descriptors, numbered

_FORWARD = "*void in *void out bool"
_BACKWARD = "*void in in in *void out"
WORDS = {
    **descriptors("PoolingDescriptor", "LRNDescriptor"),
    "SetNdPoolingDescriptor": "PoolingDescriptor PoolingMode int *int *int *int",
    "SetPoolingIndexType": "PoolingDescriptor IndexType",
    "SetPoolingWorkSpaceIndexMode": "PoolingDescriptor PoolingWorkspaceIndexMode",
    "PoolingGetWorkSpaceSizeV2": "PoolingDescriptor Tensor size_t*",
    "PoolingForward": f"Handle PoolingDescriptor {_FORWARD} scratch",
    "PoolingBackward": f"Handle PoolingDescriptor {_BACKWARD} void*",
    "SetLRNDescriptor": "LRNDescriptor LRNMode uint32_t double double double",
    "LRNGetWorkSpaceSize": "Tensor size_t*",
    "LRNForward": f"Handle LRNDescriptor {_FORWARD} void*",
    "LRNBackward": f"Handle LRNDescriptor {_BACKWARD} *void",
}
ENUMS = {
    **numbered("miopenPooling", "Max Average AverageInclusive"),
    **numbered("miopenPoolingWorkspaceIndex", "Mask Image"),
    **numbered("miopenIndexUint", "8 16 32 64"),
    **numbered("miopenLRN", "WithinChannel CrossChannel"),
}
