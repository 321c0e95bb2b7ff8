"""Text for people. Terminals and AWX obey escape codes, so typed text is made safe first."""

import re

# Control characters, the marks that reorder text, and what an undecodable argument becomes.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def one_line(text: object) -> str:
    return " ".join(printable(text).split())


def shortened(text: str, most: int) -> str:
    """Cut out the middle: a message starts with where the problem is, and ends with what it is."""
    if len(text) <= most:
        return text
    kept = (most - len("...")) // 2
    return f"{text[:kept]}...{text[-kept:]}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
