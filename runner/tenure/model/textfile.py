"""Reads text in the encodings that editors and shells really save."""

import json
import os
from pathlib import Path

from tenure.errors import InvalidError

MAX_BYTES = 1024 * 1024


def expand_home(path: Path | str) -> Path:
    # Path.expanduser raises for an unknown user. This leaves it to the error of the read.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_text(path: Path, limit: int = MAX_BYTES, errors: str = "strict") -> str:
    try:
        with path.open("rb") as file:
            return decode(file.read(limit + 1), str(path), limit, errors)
    except (OSError, ValueError) as error:
        raise InvalidError(
            "unreadable_file",
            f"{path} cannot be read: {getattr(error, 'strerror', error)}.",
            "Check the path and its permissions.",
        ) from None


def read_secret(path: Path) -> str:
    secret = read_text(path).strip()
    if not secret or "\n" in secret:
        raise InvalidError(
            "bad_secret",
            f"{path} {'holds more than one line' if secret else 'is empty'}.",
            "Put the secret in it, and nothing else.",
        )
    return secret


def decode(data: bytes, source: str, limit: int = MAX_BYTES, errors: str = "strict") -> str:
    """Return the text with `\\n` line ends and no byte order mark."""
    if len(data) > limit:
        message = f"{source} is over the limit of {limit // 2**20} MiB."
        raise InvalidError("too_large", message, "Split it up.")
    try:
        text = data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidError(
            "bad_encoding", f"{source}, line {line}: the text is not UTF-8.", "Save it as UTF-8."
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
