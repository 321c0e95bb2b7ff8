"""Batch files: a named set of VMs, kept in one place."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from tenure.errors import InvalidError
from tenure.model.job_request import MAX_VMS
from tenure.model.names import Key, Words
from tenure.model.request import VmRequest
from tenure.model.site import Site
from tenure.model.validation import Model, suggest, validate
from tenure.model.yamlfile import Document, parse_yaml

_USE_DESTROY = "To delete a whole batch, use `tenure destroy` on a file with its name."
_OWN_KEYS = ("name", "count", "for_each")


class BatchEntry(VmRequest):
    name: str
    """May hold {n} with count, and {user} with for_each."""
    count: Annotated[int, Field(ge=0)] | None = None
    for_each: Annotated[tuple[str, ...], Words] | None = None


class BatchFile(Model):
    name: Key
    defaults: VmRequest = Field(default_factory=VmRequest.model_construct)
    vms: tuple[BatchEntry, ...] = ()


class Batch:
    """A file that has been read and checked. `folder` is where its password files are."""

    def __init__(self, text: str, source: str, folder: Path | None) -> None:
        self._document: Document = parse_yaml(text, source, _USE_DESTROY)
        self._folder = folder
        self._file = validate(BatchFile, self._document.content, self._document.where)
        self.name = self._file.name

    def requests(self, site: Site) -> tuple[VmRequest, ...]:
        entries = [(entry, self._owners(entry, i, site)) for i, entry in enumerate(self._file.vms)]
        total = sum(len(owners) * _count(entry) for entry, owners in entries)
        if total > MAX_VMS:
            raise InvalidError(
                "too_many_vms",
                f"{self._document.source} makes {total:,} VMs, over the limit of {MAX_VMS:,}.",
                "Split it into several batches.",
            )
        if not total:
            raise InvalidError(
                "empty_batch",
                f"{self._document.source} lists no VMs.",
                _USE_DESTROY,
            )
        requests: dict[str, VmRequest] = {}
        for index, (entry, owners) in enumerate(entries):
            for owner in owners:
                for number in range(1, _count(entry) + 1):
                    request = self._expand(entry, index, owner, number, site)
                    if requests.setdefault(request.label, request) is not request:
                        hint = "Put {n} in a name that has count, and {user} with for_each."
                        raise self._error(index, f"{request.label} is named twice", hint)
        return tuple(requests.values())

    def _owners(self, entry: BatchEntry, index: int, site: Site) -> list[str | None]:
        if entry.for_each is None:
            return [None]
        owners: list[str | None] = []
        for who in entry.for_each:
            if who.startswith("@") and who[1:] not in site.teams:
                raise self._error(index, f"there is no team {who}", suggest(who[1:], site.teams))
            if who in site.teams and not site.mentions(who):
                raise self._error(index, f"{who} is a team, not a user", f'Write "@{who}".')
            owners += site.teams[who[1:]] if who.startswith("@") else [who]
        return list(dict.fromkeys(owners))

    def _expand(
        self, entry: BatchEntry, index: int, owner: str | None, number: int, site: Site
    ) -> VmRequest:
        name = entry.name.replace("{n}", str(number)) if entry.count else entry.name
        if owner:
            label = "".join(letter if letter.isalnum() else "-" for letter in owner)
            name = name.replace("{user}", label.strip("-"))
        identity: dict[str, Any] = {"name": name, "owner": owner}
        request = validate(VmRequest, identity, lambda _: self._document.where(("vms", index)))
        # The entry's size outranks numbers that only the defaults give.
        sized = [key for key, value in site.sizes.get(entry.size or "", ()) if value is not None]
        request = request.over(entry.without(*_OWN_KEYS).over(self._file.defaults.without(*sized)))
        if self._folder:
            return request.with_password_read(self._folder)
        if request.password_file:
            raise self._error(index, "password_file cannot be used here", "Use password.")
        return request

    def _error(self, index: int, problem: str, hint: str) -> InvalidError:
        where = self._document.where(("vms", index))
        return InvalidError("bad_value", f"{where}: {problem}.", hint)


def _count(entry: BatchEntry) -> int:
    return 1 if entry.count is None else entry.count
