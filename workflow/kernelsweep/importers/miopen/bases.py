"""From MIOpenDriver's base argument and flags to problems, for logs and for `driver`."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kernelsweep.base.errors import shown, unknown
from kernelsweep.importers.miopen.commands import (
    conv,
    elementwise,
    gemm,
    indexing,
    losses,
    normalisation,
    optimisers,
    recurrent,
    reductions,
    windows,
)
from kernelsweep.importers.miopen.flags import Command, Flag, flag
from kernelsweep.ops import OPS
from kernelsweep.ops.base import ParameterError, Problem

_FAMILIES = (
    *(gemm, conv, windows, normalisation, elementwise, reductions),
    *(indexing, losses, optimisers, recurrent),
)
RUNNING = {
    flag("-V/verify=1"): "1 checks the results; 0 does not.",
    flag("-t/time=0"): "1 times the solutions.",
    flag("-i/iter=10"): "How many timed samples to take the median of.",
    flag("-w/wall=0"): "1 or 2 times plain launches by the host's clock, as --protocol bench.",
    flag("-S/solution=-1"): "-1 searches, 0 runs the library's default, or a solution's name.",
    flag("-s/search=0"): "1 tries every solution.",
    flag("-G/gpualloc=0"): "1 fetches no result from the device. It needs -V 0.",
    flag("-~/gpubuffer_check=0"): "1 puts a guard page before each tensor, and 2 after it.",
    flag("-J/use_hip_graph="): "1 times replays of a graph, and 0 plain launches.",
}
"""Every base argument takes these, but an op's own flag has the first claim to a letter."""

_CONV_FILES = "C/verification_cache o/dump_output d/in_data e/weights a/in_bias D/dout_data"
_FILES = {
    "conv": _CONV_FILES,
    "CBAInfer": "D/dot_graph",
    "CAInfer": "D/dot_graph",
    "pool": "j/in_data k/out_data d/dump_root",
    "rnn": "o/dump_output",
    "ctc": "o/dump_output v/verify_path",
    "dropout": "o/dump_output g/gen_file",
    "reduce": "o/dump_output d/in_data",
}
_PRINTING = {"conv": "P/printconv", "pool": "P/print", "bnorm": "P/printconv"}


class Base(NamedTuple):
    name: str
    command: Command

    @property
    def op(self) -> type[Problem]:
        return OPS[self.command.op]

    @property
    def file_flags(self) -> list[Flag]:
        """They read or write tensors, so they leave the problem as it is."""
        return self.listed(_FILES)

    @property
    def running_flags(self) -> dict[Flag, str]:
        """Without the letters that the op has taken."""
        own = self.command.flags
        letters, names = {each.short for each in own}, {each.long for each in own}
        return {
            each._replace(short="") if each.short in letters else each: text
            for each, text in RUNNING.items()
            if each.long not in names
        }

    def listed(self, table: Mapping[str, str]) -> list[Flag]:
        stems = (stem for stem in table if self.name.startswith(stem))
        return [flag(f"-{spec}=") for stem in stems for spec in table[stem].split()]

    def read(self, words: Sequence[str], more: Iterable[Flag] = ()) -> dict[str, str]:
        """Flags' texts by long name. The last repeat counts. Raises ValueError."""
        flags = [*more, *self.command.flags, *self.running_flags]
        flags += [*self.file_flags, *self.listed(_PRINTING)]
        names = {f"-{x.short}": x.long for x in reversed(flags) if x.short}
        names |= {f"--{x.long}": x.long for x in flags}
        given = {}
        for word, text in itertools.zip_longest(words[::2], words[1::2]):
            if not word.startswith("-"):
                raise ValueError(f"expected a flag, got {shown(word)}; each flag takes one value")
            if word not in names and word.startswith("--"):
                raise ValueError(unknown("flag", word, [x for x in names if x.startswith("--")]))
            if word not in names:
                raise ValueError(f"there is no flag {shown(word)}")
            if text is None or (text in names and not text[1].isdigit()):
                raise ValueError(f"the flag {word} has no value")
            given[names[word]] = text
        return given

    def problems(self, given: Mapping[str, str], **overrides: object) -> list[Problem]:
        """One for each direction. A ValueError names the flags that are at fault."""
        values = self.command.values(self.name, given) | overrides
        axes = [value if isinstance(value, list) else [value] for value in values.values()]
        try:
            rows = itertools.product(*axes)
            found = [self.op.of(**dict(zip(values, row, strict=True))) for row in rows]
        except ParameterError as error:
            source = self.command.sources.get(error.name)
            flags = [flag(spec) for spec in source.specs] if source else []
            named = [each for each in flags if each.long in given] or flags
            raise ValueError(f"{', '.join(map(str, named)) or error.name}: {error}") from None
        return list({problem.key: problem for problem in found}.values())


BASES = {
    name.lower(): Base(name, command)
    for family in _FAMILIES
    for command in family.COMMANDS
    for name in command.bases
}
"""By name in lower case."""
