"""Importing a text, or one of the real files that lie outside the repository."""

from pathlib import Path

import pytest

from harness import ROOT
from kernelsweep.importers.reading import read_file


def sample_path(name):
    for folder in ROOT.parents:
        if (path := folder / "shared" / "samples" / name).exists():
            return path
    return pytest.skip("the real sample files are not here")


def read_sample(name):
    return read_file(sample_path(name))


def read_text(text, name="file.txt"):
    Path(name).write_text(text, encoding="utf-8")
    return read_file(Path(name))


def reasons(imported):
    return " | ".join([*imported.skipped, *imported.notes])
