"""The sizes behind the numbers of cublasLtMatmulTile_t and cublasLtClusterShape_t."""

_FIRST = (
    "8x8 8x16 16x8 8x32 16x16 32x8 8x64 16x32 32x16 64x8 32x32 32x64 64x32 32x128 64x64 128x32 "
    "64x128 128x64 64x256 128x128 256x64 64x512 128x256 256x128 512x64 64x96 96x64 96x128 128x160 "
    "160x128 192x128 128x192 128x96 32x256 256x32"
)
_LAST = [(256, 512), (256, 1024), (512, 512), (512, 1024)]
_CLUSTERS = (
    "1x1 2x1 4x1 1x2 2x2 4x2 1x4 2x4 4x4 8x1 1x8 8x2 2x8 16x1 1x16 3x1 5x1 6x1 7x1 9x1 10x1 11x1 "
    "12x1 13x1 14x1 15x1 3x2 5x2 6x2 7x2 1x3 2x3 3x3 4x3 5x3 3x4 1x5 2x5 3x5 1x6 2x6 1x7 2x7 1x9 "
    "1x10 1x11 1x12 1x13 1x14 1x15"
)


def _sizes(text: str) -> list[tuple[int, int]]:
    return [(int(m), int(n)) for m, n in (size.split("x") for size in text.split())]


def _in_order() -> list[tuple[int, int]]:
    """After the first 35 the header counts through two grids, and skips sizes that it has had."""
    eights, sixty_fours = range(8, 769, 8), range(64, 769, 64)
    wide = [(m, n) for m in eights for n in sixty_fours if m * n <= 768 * 64]
    tall = [(m, n) for m in sixty_fours for n in eights if m * n <= 256 * 256]
    return list(dict.fromkeys([*_sizes(_FIRST), *wide, *tall, *_LAST]))


TILES = dict(enumerate(_in_order(), 1))
CLUSTERS = dict(enumerate(_sizes(_CLUSTERS), 2))
