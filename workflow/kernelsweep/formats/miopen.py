"""MIOpenDriver commands, which are recognised so that the user learns why they are skipped."""

import re

from kernelsweep.formats.base import LineFormat, SkipError

_COMMAND = re.compile(r"miopendriver(?:\.exe)?[\s'\",]+([a-z]\w*)[\s'\",\\]+-", re.IGNORECASE)


def parse(line: str) -> None:
    if command := _COMMAND.search(line):
        what = "convolution" if command[1].lower().startswith("conv") else "this operation"
        raise SkipError(f"a MIOpenDriver command: {what} is not supported")


FORMAT = LineFormat("MIOpenDriver", parse, marks=("miopendriver",))
