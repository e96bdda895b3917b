"""kernelsweep-gate.yaml: the floor, the pinned baselines and the accepted changes."""

import math
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from kernelsweep.base.document import Document
from kernelsweep.base.errors import BadInputError, shown
from kernelsweep.base.fields import Strict, Text, validate
from kernelsweep.base.values import parse_choice
from kernelsweep.store.run import LATEST, NAME_PATTERN

GATE_FILE = Path("kernelsweep-gate.yaml")
FLOOR = 0.05


def parse_floor(value: object) -> float:
    """A bare 5 or 0.5 could be either a percentage or a fraction, so the sign is required."""
    found = re.fullmatch(r"([0-9]{1,3}(\.[0-9]*)?|\.[0-9]+) ?%", str(value))
    if not found or not float(found[1]):
        raise ValueError(f"expected a percentage above 0, such as 5%, got {shown(value)}")
    return float(found[1]) / 100


def _run_names(value: object) -> list[str]:
    names: list[Any] = value if isinstance(value, list) and value else [value]
    for name in names:
        if not isinstance(name, str):
            raise ValueError(
                f"expected a run's name, in quotes if it is a number, got {shown(name)}"
            )
        if name == LATEST or not re.fullmatch(NAME_PATTERN, name):
            raise ValueError(f"{shown(name)} is not a name that a run can have")
    return names


def _why(value: object) -> str:
    if isinstance(value, list | dict) or not (text := " ".join(str(value or "").split())):
        raise ValueError("say why the change is accepted")
    return text


def _ratio(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 1 < value < math.inf:
        raise ValueError(
            f"expected a ratio above 1, such as 1.2 for 20% slower, got {shown(value)}"
        )
    return value


class Accepted(Strict):
    problem: Text
    init: Text = "*"
    library: Text = "*"
    subject: Annotated[
        str, BeforeValidator(lambda v: parse_choice(v, "subject", ["default", "best", "*"]))
    ] = "*"
    up_to: Annotated[float | None, BeforeValidator(_ratio)] = None
    why: Annotated[str, BeforeValidator(_why)]

    def matches(self, key: tuple[str, ...]) -> bool:
        patterns = self.problem, self.init, self.library, self.subject
        # A pattern's [ is text, as it is in a label.
        return all(map(fnmatchcase, key, (each.replace("[", "[[]") for each in patterns)))


class GateKeys(Strict):
    floor: Annotated[float, BeforeValidator(parse_floor)] = FLOOR
    baselines: dict[str, Annotated[list[str], BeforeValidator(_run_names)]] = Field(default={})
    accept: list[Any] = Field(default=[])


@dataclass(frozen=True)
class GateFile:
    floor: float = FLOOR
    baselines: dict[str, list[str]] = field(default_factory=dict)
    """By sweep, a run for each device model."""
    accepted: list[Accepted] = field(default_factory=list)

    @classmethod
    def load(cls) -> Self:
        if not GATE_FILE.exists():
            if (near := GATE_FILE.with_suffix(".yml")).exists():
                raise BadInputError(f"{near} would not be read; name it {GATE_FILE}")
            return cls()
        document = Document.load(GATE_FILE)
        keys = validate(GateKeys, document, (), {} if document.data is None else document.data)
        entries = enumerate(keys.accept)
        accepted = [validate(Accepted, document, ("accept", i), entry) for i, entry in entries]
        return cls(keys.floor, keys.baselines, accepted)
