"""The kinds of value in users' YAML files, and checking a mapping of them against a model."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)

from kernelsweep.base.document import Document, Place
from kernelsweep.base.errors import shown, unknown
from kernelsweep.base.values import any_case, parse_choice, parse_whole_number

Model = TypeVar("Model", bound=BaseModel)


def one_of(what: str, names: Iterable[str]) -> tuple[Any, ...]:
    return BeforeValidator(lambda v: parse_choice(v, what, names)), WithJsonSchema(any_case(names))


def as_text(value: object) -> str:
    if value is None or isinstance(value, list | dict):
        raise ValueError(f"expected one value, got {shown(value)}")
    text = str(int(value) if isinstance(value, bool) else value)
    if not text.isprintable():
        raise ValueError(f"{shown(text)} holds a line break or another control character")
    return text


def as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _identifier(value: str) -> str:
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", value):
        raise ValueError(f"{shown(value)} is not a name: use letters, digits and '_'")
    return value


VALUE_SCHEMA = {"type": ["string", "number", "boolean"]}
Text = Annotated[str, BeforeValidator(as_text), WithJsonSchema(VALUE_SCHEMA)]
Name = Annotated[str, BeforeValidator(_identifier)]
Texts = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(as_list),
    WithJsonSchema({"anyOf": [VALUE_SCHEMA, {"type": "array", "items": VALUE_SCHEMA}]}),
]
Whole = BeforeValidator(parse_whole_number)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def validate(model: type[Model], document: Document, place: Place, value: object) -> Model:
    if not isinstance(value, dict):
        keys = ", ".join(name for name, field in model.model_fields.items() if field.is_required())
        got = "nothing" if value is None else shown(value)
        document.fail(place, f"expected a mapping with the key {keys}, got {got}")
    # First, since a misspelt key is also a missing one, and this message is the useful one.
    for key in value:
        if key not in model.model_fields:
            document.fail((*place, key), unknown("key", key, model.model_fields))
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            cause = "must be given"
        elif first["type"] != "value_error":
            cause = f"{cause[0].lower()}{cause[1:]}; got {shown(first['input'])}"
        document.fail((*place, *(x for x in first["loc"] if x != "[key]")), cause)
