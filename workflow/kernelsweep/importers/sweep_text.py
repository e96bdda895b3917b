"""What was imported, as a sweep file."""

import json
import re

from kernelsweep.base.document import MOST_BYTES, MOST_VALUES
from kernelsweep.base.errors import BadInputError
from kernelsweep.importers import fp8
from kernelsweep.importers.imported import Imported
from kernelsweep.importers.sweep_keys import short_keys


def sweep_text(imported: Imported) -> str:
    lines = [f"# From {imported.name!a}"]
    if imported.libraries:
        lines += [
            "# To measure only what it ran on:",
            f"# libraries: [{', '.join(imported.libraries)}]",
        ]
    lines += [f"{key}: {_flow(value)}" for key, value in imported.settings.items()]
    lines.append("problems:")
    for key, problem in imported.problems.items():
        entry = {"op": problem.op, **short_keys(problem), **own_keys(imported, key)}
        lines.append(f"  - {_flow(entry)}")
    text = "\n".join(lines)
    # Each value follows a colon, or is an entry.
    if len(text) >= MOST_BYTES or text.count(":") + len(lines) > MOST_VALUES:
        raise BadInputError(
            f"{imported.name}: {len(imported.problems):,} problems are too many for a sweep file; "
            "name the file under `from:` in a sweep, or use --json"
        )
    return text


def own_keys(imported: Imported, key: str) -> dict[str, object]:
    """Those of a problem's entry that are not its op's."""
    family = {fp8.KEY: fp8.DEVICE} if key in imported.open_fp8 else {}
    return {**family, "calls": imported.calls[key]}


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(each)}" for key, each in value.items()) + "}"
    # YAML takes 0x3 for a hexadecimal number, so those sizes are quoted.
    plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z]\w*|[1-9][0-9]*([KMG]iB|x\w+)", value)
    return str(value) if plain else json.dumps(value)
