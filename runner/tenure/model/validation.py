"""The base of every input model, and the one place where its errors become sentences."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, ValidationError, model_validator
from pydantic_core import CoreSchema

from tenure.errors import InvalidError
from tenure.model.bounds import MAX_ECHO, MAX_NUMBER, MAX_TEXT
from tenure.model.yamlfile import Location
from tenure.text import shortened

_EXPECTED = {
    "missing": "is required",
    "int_parsing": "must be a whole number",
    "int_parsing_size": "is too large",
    "int_type": "must be a whole number",
    "int_from_float": "must be a whole number",
    "float_parsing": "must be a number",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "string_type": "must be text",
    "string_unicode": "must be valid Unicode text",
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
    "tuple_type": "must be a list",
}


class FieldError(ValueError):
    """A problem that a whole-model check finds, at a place below the model."""

    def __init__(self, location: Location, problem: str, hint: str = "") -> None:
        super().__init__(problem)
        self.location = location
        self.hint = hint


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        # Building validators is most of the cost of importing the models.
        defer_build=True,
    )

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler, /
    ) -> CoreSchema:
        schema = handler(source)
        _stop_at_first_bad_item(schema)
        return schema

    @model_validator(mode="before")
    @classmethod
    def _known_keys_with_values(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        known = cls.model_fields
        for key, value in data.items():
            if key not in known:
                raise FieldError((str(key),), "is not a known key", suggest(str(key), known))
            # Ansible reads `yes` as true, which would pass for the number 1.
            if isinstance(value, bool) and known[key].annotation not in (bool, bool | None):
                raise FieldError((key,), "cannot be true or false", "Quote it if it is text.")
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, str) and len(item) > MAX_TEXT:
                    raise FieldError((key,), f"exceeds the limit of {MAX_TEXT:,} characters")
        return {key: value for key, value in data.items() if value is not None}

    @model_validator(mode="after")
    def _numbers_within_the_limit(self) -> Self:
        for key, value in vars(self).items():
            if isinstance(value, int) and abs(value) >= MAX_NUMBER:
                raise FieldError((key,), "is too large")
        return self


def _stop_at_first_bad_item(schema: object) -> None:
    """Set pydantic's `FailFast` on every list and mapping, so that no new field can lack it.

    Only the first error is shown, and each of the others would cost about a kilobyte.
    """
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "tuple", "dict"):
            schema["fail_fast"] = True
        schema = [part for key, part in schema.items() if key not in ("default", "metadata")]
    if isinstance(schema, list):
        for part in schema:
            _stop_at_first_bad_item(part)


M = TypeVar("M", bound=Model)


def suggest(word: str, choices: Iterable[str]) -> str:
    by_lower = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.strip()[:MAX_ECHO].lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]}?"
    return f"Choose from {', '.join(by_lower.values())}." if by_lower else "The site has none."


def validate(model: type[M], data: object, where: Callable[[Location], str] | None = None) -> M:
    """Build `model`, or raise an error that names the first bad field and where it stands."""
    try:
        return model.model_validate(data)
    except ValidationError as errors:
        error = errors.errors(include_url=False, include_input=False)[0]
    location: Location = tuple(part for part in error["loc"] if part != "[key]")
    cause = error.get("ctx", {}).get("error")
    hint = ""
    if isinstance(cause, FieldError):
        location, problem, hint = location + cause.location, f" {cause}", cause.hint
    elif isinstance(cause, ValueError):
        problem = f": {cause}"
    else:
        wording = error["msg"].replace("Input should", "must").replace(" after validation", "")
        wording = wording.replace("Tuple should", "must")
        problem = " " + _EXPECTED.get(error["type"], wording[0].lower() + wording[1:])
    if location[:1] == ("vms",) and len(location) == 2 and error["type"] == "model_type":
        problem, hint = " must be a list of mappings", "Write each entry like {name: web1}."
    prefix = f"{where(location)}: " if where else ""
    name, problem = shortened(_name(location), MAX_ECHO), shortened(problem, MAX_ECHO)
    raise InvalidError("bad_value", f"{prefix}{name}{problem}.", hint)


def _name(location: Location) -> str:
    """A VM's field goes by its own name, which is also its flag's."""
    keys = [part for part in location if isinstance(part, str)]
    return ".".join(keys[1:] if keys[:1] == ["vms"] and keys[1:] else keys) or "the input"
