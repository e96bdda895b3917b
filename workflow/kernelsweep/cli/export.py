"""The export command."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelsweep.base.errors import BadInputError
from kernelsweep.base.terminal import say
from kernelsweep.exports import FORMATS, format_named
from kernelsweep.store.environment import Description
from kernelsweep.store.run import Run

if TYPE_CHECKING:
    from kernelsweep.exports.base import Export


def export(
    run: Annotated[str, typer.Argument(metavar="RUN")],
    form: Annotated[
        str, typer.Option("--format", metavar="|".join(FORMATS), help="What to write.")
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Not to stdout.")
    ] = None,
    library: Annotated[str | None, typer.Option(metavar="LABEL", help="Only this library.")] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="PYTHON", help="Make it for, and check it in, this one's PyTorch."),
    ] = None,
    coverage: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Say how much of this log it covers.")
    ] = None,
    devices: Annotated[
        int | None,
        typer.Option(min=1, max=1024, metavar="N", help="TunableOp files; one per visible GPU."),
    ] = None,
) -> None:
    """Write a run's winners as a file that a library, PyTorch or `select` loads."""
    form = format_named(form)
    if output and output.is_dir():
        raise BadInputError(f"{output} is a folder; -o takes the name of a file")
    found, log = Run.existing(run), None
    if coverage:
        from kernelsweep.importers.reading import read_file

        log = read_file(coverage)
    made = _checked(found, form, library, target)
    if devices and made.devices is None:
        raise BadInputError(f"--devices: one {form} file serves every device")
    made = replace(made, devices=devices or made.devices)
    _deliver(made, output, Path(FORMATS[form].file_name))
    if log:
        from kernelsweep.exports.coverage import coverage as covered

        log.settle_fp8(Description.read(found).environment.device["model"])
        say("\n".join(covered(made, log)))


def _checked(run: Run, form: str, label: str | None, python: str | None) -> "Export":
    from kernelsweep.analysis.tables import results
    from kernelsweep.analysis.undecodable import naming_undecodable
    from kernelsweep.exports.outputs import make
    from kernelsweep.exports.source import Source
    from kernelsweep.exports.target import Target, probe
    from kernelsweep.store.verify import verify

    verify(run).require_measurements()
    if python is not None:
        target: Target | None = probe(python)
    else:
        target = Target.read(run) if FORMATS[form].libraries else None
    with naming_undecodable(run):
        tables = results(run)
    made = make(Source(run, tables, label, target, at_hand=python is not None), form)
    if made.check is None:
        return made
    if python is None:
        remarks = ["Made for the run's stored target. Add --target to check that the picks load."]
    else:
        # On a copy, so that a file that fails takes the place of none that works.
        with tempfile.TemporaryDirectory(prefix="kernelsweep-") as folder:
            copy = Path(folder, FORMATS[form].file_name)
            made.write(copy)
            remarks = made.check(made.environment(copy))
    return replace(made, notes=[*made.notes, *remarks])


def _deliver(made: "Export", output: Path | None, usual: Path) -> None:
    """With a file, stdout has only the lines for a shell."""
    written = made.write(output) if output else []
    if not output:
        sys.stdout.write(made.text)
        sys.stdout.flush()
    for note in made.notes:
        say(note)
    if output:
        say(f"Wrote {', '.join(map(str, written))}")
        for line in made.environment_lines(output):
            print(line)
    elif lines := made.environment_lines(usual):
        names = ", ".join(map(str, made.paths(usual)))
        say("\n".join([f"Save it as {names}, then:", *lines]))
