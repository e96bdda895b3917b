"""What a Tensile solution's name says of it, as in Cijk_..._MT128x64x32_MI16x16x1_..._GSU4_..."""

import functools
import re
from typing import NamedTuple

from kernelsweep.libraries.base import Tile

# A word and its value, which may go on over underscores, as in WG32_8_1. An n is a minus sign.
_SETTING = re.compile(r"([A-Za-z]+?)(n?\d.*)?")
_WORD_STARTS = re.compile(r"_(?=[A-Za-z])")


class Structure(NamedTuple):
    tile: Tile
    depth: int
    """The terms of K that one step of the loop takes."""
    instruction: str
    """The matrix instruction's sides, such as 16x16; empty for a kernel that uses none."""
    stream_k: bool
    """Whether the steps of all tiles are dealt out evenly among the compute units."""

    def label(self, suffix: str) -> str:
        words = [f"MT{self.tile.m}x{self.tile.n}x{self.depth}"]
        words += [f"MI{self.instruction}"] * bool(self.instruction)
        words += [f"GSU{self.tile.split_k}"] * (self.tile.split_k > 1)
        return "_".join([*words, *["SK"] * self.stream_k, suffix])


def structure_in(name: str) -> Structure | None:
    size = re.search(r"_MT(\d+)x(\d+)x(\d+)", name)
    if size is None:
        return None
    m, n, depth = map(int, size.groups())
    # GSU0 goes with Stream-K, and GSUn1 leaves the split to the launch.
    split = re.search(r"_GSU([1-9]\d*)(?![^_#])", name)
    instruction = re.search(r"_MI(\d+x\d+)", name)
    return Structure(
        Tile(m, n, int(split[1]) if split else 1),
        depth,
        instruction[1] if instruction else "",
        bool(re.search(r"_SK[1-9]", name)),
    )


@functools.cache
def _setting(token: str) -> tuple[str, str]:
    found = _SETTING.fullmatch(token)
    word, value = (found[1], found[2] or "1") if found else (token, "1")
    # The tile has the macro tile's sides and the split, which leaves the depth of a step.
    return word, value.rpartition("x")[2] if word == "MT" else "" if word == "GSU" else value


def settings_in(name: str) -> dict[str, str]:
    """Every choice besides the `Tile`."""
    return dict(map(_setting, _WORD_STARTS.split(name.partition("#")[0])))
