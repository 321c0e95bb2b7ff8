"""Folds many similar VMs or warnings into a few lines, which still show every name."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")

FEWEST = 6
"""Fewer similar things than this are printed one by one."""

_SHORTEST_RANGE = 3
_NUMBER = re.compile(r"([0-9]{1,18})")
_WORD = re.compile(r"(\w(?:[\w.-]*\w)?)")


def alike(things: Sequence[T], key: Callable[[T], Hashable], *, fold: bool) -> list[list[T]]:
    """Groups of things with the same key, in order. The others each stay a group of one."""
    if not fold or len(things) < FEWEST:
        return [[thing] for thing in things]
    keys = [key(thing) for thing in things]
    counts = Counter(keys)
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for index, (thing, same) in enumerate(zip(things, keys, strict=True)):
        groups[(True, same) if counts[same] >= FEWEST else (False, index)].append(thing)
    return list(groups.values())


def label(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{ranges(names)} ({len(names)} VMs)"


def ranges(values: Iterable[object]) -> str:
    """Such as `db, web-01 … web-40, web-42`. A range holds every number between its ends."""
    split = [_NUMBER.split(str(value)) for value in values]
    # The number that counts may be the last, as in an address, or the first, as in a1.lab2.org.
    by_last, by_first = _runs(split, -2), _runs(split, 1)
    return ", ".join(by_last if len(by_last) <= len(by_first) else by_first)


def generalised(text: str, name: str | None, vmid: int, address: str | None = None) -> str:
    """With placeholders for what tells one VM from the next, so that similar texts are equal."""
    placeholders = {name: "<name>", address: "<address>"}
    text = _WORD.sub(lambda word: placeholders.get(word[0], word[0]), text)
    return re.sub(rf"(?<![\w.]){vmid}(?!\w|\.\d)", "<VMID>", text)


def sentences(texts: Sequence[str], *, fold: bool) -> list[str]:
    """Those that are equal but for one word become one sentence, which lists the words."""
    if not fold or len(texts) < FEWEST:
        return list(texts)
    counts = Counter(gap for text in texts for gap in _gaps(text))
    widest = {text: max(_gaps(text), key=counts.__getitem__, default=(text, "")) for text in texts}
    folded = []
    for group in alike(texts, widest.__getitem__, fold=True):
        if len(set(group)) == 1:
            folded.append(group[0] + f" ({len(group)} times)" * (len(group) > 1))
        else:
            before, after = widest[group[0]]
            words = {text.removeprefix(before).removesuffix(after) for text in group}
            folded.append(f"{before}{ranges(words)}{after} ({len(group)} times)")
    return folded


def _gaps(text: str) -> list[tuple[str, str]]:
    return [(text[: word.start()], text[word.end() :]) for word in _WORD.finditer(text)]


def _runs(split: list[list[str]], place: int) -> list[str]:
    """In each list, numbers stand at the odd places. The one at `place` is counted up."""

    def parts(pieces: list[str]) -> tuple[str, str, int, str]:
        if len(pieces) == 1:
            return pieces[0], "", -1, ""
        before, after = "".join(pieces[:place]), "".join(pieces[place + 1 :])
        return before, after, int(pieces[place]), pieces[place]

    runs: list[list[str]] = []
    expected = None
    for before, after, number, digits in sorted(map(parts, split)):
        if (before, digits, after) != expected:
            runs.append([])
        runs[-1].append(f"{before}{digits}{after}")
        expected = (before, str(number + 1).zfill(len(digits)), after) if digits else None
    return [
        item
        for run in runs
        for item in (run if len(run) < _SHORTEST_RANGE else [f"{run[0]} … {run[-1]}"])
    ]
