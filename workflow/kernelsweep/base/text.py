"""Numbers and tables as people read them."""

import io
import re

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def printable(text: str) -> str:
    """Users' and libraries' text, unable to move the cursor."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def shortened(text: str, longest: int) -> str:
    """Cut between words, so that no part of a number passes for the whole."""
    if len(text) <= longest:
        return text
    head = text[: longest - 3]
    # Nor is a number parted from its unit.
    return re.sub(r"( [\d.,]+)* \S*$|[\d.,]*$", "", head, count=1) + " ..."


def duration(microseconds: float | None) -> str:
    if microseconds is None:
        return "-"
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if abs(microseconds) >= size:
            return f"{microseconds / size:,.2f} {unit}"
    return f"{microseconds:.{2 if abs(microseconds) < 100 else 1}f} us"


def byte_size(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count / 1e3:.0f} kB"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def and_more(count: int, noun: str, end: str = "") -> list[str]:
    """The line that ends a list which was cut, if it was."""
    return [f"... and {counted(count, f'more {noun}')}{end}"] if count else []


def text_table(header: list[str], rows: list[list[str]], right: tuple[int, ...] = ()) -> str:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index in right else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=1000, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def rough_time(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
