"""Batch files: a named set of VMs, kept in one place."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from tenure.errors import InvalidError
from tenure.model.bounds import MAX_DOCUMENT, MAX_ECHO, MAX_FIELD, Size, size_of
from tenure.model.job_request import MAX_VMS
from tenure.model.names import Key, Words
from tenure.model.owners import check_owner, looks_like_a_file
from tenure.model.request import VmRequest
from tenure.model.site import Site
from tenure.model.validation import Model, suggest, validate
from tenure.model.yamlfile import Document, parse_yaml
from tenure.text import shortened

_USE_DESTROY = "To delete a whole batch, use `tenure destroy` on a file with its name."
_SPLIT = "Split it into several batches."
# Not Jinja's {{user}} or a shell's ${user}, which metadata may hold for another tool.
_PLACEHOLDER = re.compile(r"(?<![{$])\{(user|n)\}")

UserOrTeam = Annotated[str, Field(max_length=255)]


class BatchEntry(VmRequest):
    name: str
    """May hold {n} with count, and {user} with for_each."""
    count: Annotated[int, Field(ge=0)] | None = None
    for_each: Annotated[tuple[UserOrTeam, ...], Field(max_length=MAX_VMS), Words] | None = None


class BatchFile(Model):
    name: Key
    defaults: VmRequest = Field(default_factory=VmRequest.model_construct)
    vms: tuple[BatchEntry, ...] = ()


class Batch:
    """A file that has been read and checked. `folder` is where its password files are."""

    def __init__(self, text: str, source: str, folder: Path | None) -> None:
        self._document: Document = parse_yaml(text, source, _USE_DESTROY)
        self._folder = folder
        # A field with a placeholder can be checked only once that is filled in.
        content = self._document.content
        if isinstance(entries := content.get("vms"), list):
            if len(entries) > MAX_VMS:
                raise self._too_many(len(entries))
            content["vms"] = [_without_templates(entry) for entry in entries]
        content["defaults"] = _without_templates(content.get("defaults"))
        self._file = validate(BatchFile, content, self._document.where)
        self.name = self._file.name

    def requests(self, site: Site) -> tuple[VmRequest, ...]:
        requests: dict[str, VmRequest] = {}
        size = Size()
        for index, owner, number in self._vms(site):
            entry = _filled(self._document.data["vms"][index], owner, number)
            defaults = _filled(self._document.data.get("defaults") or {}, owner, number)
            size += size_of([entry, defaults], MAX_DOCUMENT)
            if limit := size.exceeds(MAX_DOCUMENT):
                problem = f"together, the batch's VMs exceed the limit of {limit}"
                raise self._error(index, problem, _SPLIT)
            request = self._request(
                index, entry | ({"owner": owner} if owner else {}), defaults, site
            )
            if requests.setdefault(request.label, request) is not request:
                hint = "With count, put {n} in the name. With for_each, put {user} in it."
                raise self._error(index, f"{request.label} is listed twice", hint)
        return tuple(requests.values())

    def _vms(self, site: Site) -> list[tuple[int, str | None, int | None]]:
        """For each VM: the index of its entry, its {user} and its {n}."""
        entries = [(entry, self._owners(entry, i, site)) for i, entry in enumerate(self._file.vms)]
        total = sum(len(owners) * len(_numbers(entry)) for entry, owners in entries)
        if total > MAX_VMS:
            raise self._too_many(total)
        if not total:
            message = f"{self._document.source} lists no VMs."
            raise InvalidError("empty_batch", message, _USE_DESTROY)
        return [
            (index, owner, number)
            for index, (entry, owners) in enumerate(entries)
            for owner in owners
            for number in _numbers(entry)
        ]

    def _owners(self, entry: BatchEntry, index: int, site: Site) -> list[str | None]:
        if entry.for_each is None:
            return [None]
        owners: list[str | None] = []
        teams = site.team_names()
        for who in dict.fromkeys(entry.for_each):
            if who.startswith("@") and who[1:] not in teams:
                raise self._error(index, f"there is no team {who}", suggest(who[1:], teams))
            if who in teams and not site.mentions(who):
                raise self._error(index, f"{who} is a team, not a user", f'Write "@{who}".')
            if looks_like_a_file(who) and not site.mentions(who):
                problem = f"for_each takes users and teams, not a file such as {who}"
                hint = 'Write for_each: [alice, bob], or "@TEAM" for a team of the site file.'
                raise self._error(index, problem, hint)
            owners += site.members(who[1:]) if who.startswith("@") else [who]
        return list(dict.fromkeys(owners))

    def _request(
        self, index: int, entry: dict[str, Any], defaults: dict[str, Any], site: Site
    ) -> VmRequest:
        where = self._document.where
        own = validate(VmRequest, entry, lambda location: where(("vms", index, *location)))
        base = validate(VmRequest, defaults, lambda location: where(("defaults", *location)))
        # The entry's size outranks numbers that only the defaults give.
        sized = site.sizes[own.size].numbers() if own.size in site.sizes else {}
        request = own.over(base.without(*sized))
        if request.owner:
            check_owner(site, request.owner, where(("vms", index)))
        if self._folder:
            return request.with_password_read(self._folder)
        if request.password_file:
            raise self._error(index, "password_file cannot be used here", "Use password.")
        return request

    def _too_many(self, total: int) -> InvalidError:
        message = (
            f"{self._document.source} would create {total:,} VMs, and the limit is {MAX_VMS:,}."
        )
        return InvalidError("too_many_vms", message, _SPLIT)

    def _error(self, index: int, problem: str, hint: str) -> InvalidError:
        where = self._document.where(("vms", index))
        return InvalidError("bad_value", f"{where}: {shortened(problem, MAX_ECHO)}.", hint)


def _numbers(entry: BatchEntry) -> Sequence[int | None]:
    return [None] if entry.count is None else range(1, entry.count + 1)


def _without_templates(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {key: value for key, value in fields.items() if not _is_template(key, value)}


def _is_template(key: str, value: Any) -> bool:
    """A field that is unknown or too large does not count, so that it is refused at once."""
    return (
        key in VmRequest.model_fields
        and key not in ("name", "notes")
        and not size_of(value, MAX_FIELD).exceeds(MAX_FIELD)
        and _fill(value, {"user": "", "n": ""}) != value
    )


def _filled(fields: dict[str, Any], owner: str | None, number: int | None) -> dict[str, Any]:
    """The fields of one VM's request. A placeholder that has no value stays as it is."""
    values = {key: str(value) for key, value in (("user", owner), ("n", number)) if value}
    in_name = {key: re.sub(r"[\W_]", "-", value).strip("-") for key, value in values.items()}
    return {
        key: value if key == "notes" else _fill(value, in_name if key == "name" else values)
        for key, value in fields.items()
        if key in VmRequest.model_fields
    }


def _fill(value: Any, values: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {_fill(key, values): _fill(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill(item, values) for item in value]
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), value)
    return value
