"""Checks the text in a query's arguments before a database sees it."""

import re
from dataclasses import fields, is_dataclass

from tenure.errors import InvalidError

# Python reads bytes that are not UTF-8 as surrogates. PostgreSQL takes no NUL either.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def check_text(*values: object) -> None:
    for value in values:
        if isinstance(value, str) and _NOT_TEXT.search(value):
            message = f"{value[:100]!a} is not UTF-8 text, or contains a NUL character."
            raise InvalidError("bad_value", message)
        if isinstance(value, list | tuple):
            check_text(*value)
        elif is_dataclass(value):
            check_text(*(getattr(value, field.name) for field in fields(value)))
