"""What miopen.h declares for `ops.indexing`."""

_LIST = "uint32_t *int32_t"

WORDS: dict[str, str] = {
    "CatForward": "Handle int32_t *Tensor **void out int32_t",
    "GetGetitemWorkspaceSize": "Handle uint32_t *Tensor size_t*",
    "GetitemBackward": (
        f"Handle scratch in uint32_t *Tensor **void out out {_LIST} {_LIST} uint32_t"
    ),
    "GLUForward": "Handle in out uint32_t",
    "GLUBackward": "Handle in in out uint32_t",
}
ENUMS: dict[str, int] = {}
