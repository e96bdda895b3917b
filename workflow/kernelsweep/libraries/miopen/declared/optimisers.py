"""What miopen.h declares for `ops.optimisers`."""

_SETTINGS = "uint32_t float float float float float"

WORDS: dict[str, str] = {
    "FusedAdam": f"Handle out in out out out out {_SETTINGS} bool bool bool in in",
    "TransformersAdamWWithOutput": (
        f"Handle out out out in out out out out out out {_SETTINGS} float bool in in"
    ),
}
ENUMS: dict[str, int] = {}
