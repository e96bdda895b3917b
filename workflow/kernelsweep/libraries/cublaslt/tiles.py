"""The sizes behind the numbers of cublasLtMatmulTile_t."""

_FIRST = (
    "8x8 8x16 16x8 8x32 16x16 32x8 8x64 16x32 32x16 64x8 32x32 32x64 64x32 32x128 64x64 128x32 "
    "64x128 128x64 64x256 128x128 256x64 64x512 128x256 256x128 512x64 64x96 96x64 96x128 128x160 "
    "160x128 192x128 128x192 128x96 32x256 256x32"
)
_LAST = [(256, 512), (256, 1024), (512, 512), (512, 1024)]


def _in_order() -> list[tuple[int, int]]:
    """After the first 35 the header counts through two grids, and skips sizes that it has had."""
    first = [(int(m), int(n)) for m, n in (size.split("x") for size in _FIRST.split())]
    eights, sixty_fours = range(8, 769, 8), range(64, 769, 64)
    wide = [(m, n) for m in eights for n in sixty_fours if m * n <= 768 * 64]
    tall = [(m, n) for m in sixty_fours for n in eights if m * n <= 256 * 256]
    return list(dict.fromkeys([*first, *wide, *tall, *_LAST]))


TILES = dict(enumerate(_in_order(), 1))
