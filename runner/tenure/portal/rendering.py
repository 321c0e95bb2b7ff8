"""The templates, and the words in which they show sizes, times, states and hints."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from tenure.api import VmInfo
from tenure.api.wording import is_disk, ssh_line, state_of
from tenure.model.actions import Action
from tenure.model.units import GIB
from tenure.text import counted, printable

_REMEDY = re.compile(r"(?:\b([Rr])un )?`tenure ([^`]+)`")
_PAGES = {"list": ("My VMs", "/"), "quota": ("My VMs", "/"), "catalog": ("New VM", "/new")}
_PARTS_OF_A_VM = {
    "renew": "Renew",
    "start": "Start",
    "stop": "Stop",
    "reboot": "Restart",
    "delete": "Delete",
    "undelete": "Bring back",
    "rebuild": "Rebuild",
    "sync-keys": "Update keys",
    "show": "Details",
}
_STATES = {"trashed": "in the trash", "unknown": "no answer"}
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def render(template: str, values: Mapping[str, Any]) -> str:
    return _environment.get_template(template).render(values)


def vm_path(vm: VmInfo) -> str:
    """Several VMs in the trash can share a name."""
    return f"/vms/{vm.vmid if vm.state == 'trashed' else quote(vm.name)}"


def linked(text: str) -> Markup:
    """The text, with each remedy that the portal offers as a link, and the others as code."""
    parts, done = list[str](), 0
    for remedy in _REMEDY.finditer(text):
        parts.append(printable(text[done : remedy.start()]))
        verb = remedy[1] or ""
        if link := _link_to(remedy[2].split()):
            parts += [{"R": "Use ", "r": "use ", "": ""}[verb], link]
        else:
            parts += [verb and f"{verb}un ", Markup("<code>tenure {}</code>").format(remedy[2])]
        done = remedy.end()
    return Markup().join([*parts, printable(text[done:])])


def _link_to(words: Sequence[str]) -> Markup | None:
    command, *rest = words or [""]
    if command in _PAGES:
        label, path = _PAGES[command]
    elif command == "jobs" and rest:
        label, path = "the job's page", f"/jobs/{quote(rest[0], safe='')}"
    elif command in _PARTS_OF_A_VM and rest and re.fullmatch(r"[a-z0-9][a-z0-9.-]*", rest[0]):
        label, path = f"{_PARTS_OF_A_VM[command]} on {rest[0]}", f"/vms/{rest[0]}#{command}"
    else:
        return None
    return Markup('<a href="{}">{}</a>').format(path, label)


def mib(size: float) -> str:
    return f"{size:g} MiB" if 0 < size < GIB else gib(size / GIB)


def gib(size: float) -> str:
    return f"{round(size, 1):,.10g} GiB"


def moment(time: datetime | str) -> str:
    """Text is a time as the audit holds it."""
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{time.day} {time:%b %Y, %H:%M} UTC"


def relative(time: datetime | str, now: datetime) -> Markup:
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    seconds = (time - now).total_seconds()
    spans = (
        counted(round(abs(seconds) / length), unit)
        for unit, length in _UNITS
        if abs(seconds) >= length * 0.99
    )
    if span := next(spans, None):
        words = f"in {span}" if seconds > 0 else f"{span} ago"
    else:
        words = "in a moment" if seconds > 0 else "just now"
    tag = Markup('<time datetime="{}" title="{}">{}</time>')
    return tag.format(time.isoformat(), moment(time), words)


def change_lines(vm: VmInfo) -> list[str]:
    """What a job changes on a VM. For a new or a deleted one, its action says it all."""
    if vm.action in (Action.CREATE, Action.DELETE):
        return []
    return [
        f"{field.replace('_', ' ').capitalize()}: "
        + ("" if old is None else f"from {_value(field, old)} to ")
        + _value(field, new)
        for field, (old, new) in vm.changes.items()
        if field != "power"
    ]


def _value(field: str, value: Any) -> str:
    if value is None or value == []:
        return "none"
    if field == "memory":
        return mib(value)
    if field == "expires":
        return moment(value)
    if field == "ssh_keys":
        return counted(len(value), "key")
    if is_disk(field) and isinstance(value, int | float):
        return gib(value)
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def outcome(vm: VmInfo) -> str:
    if vm.action is Action.DELETE and vm.state == "trashed":
        return Action.TRASH.done
    done = vm.action.done if isinstance(vm.action, Action) else "done"
    return f"{done} and restarted" if vm.restart else done


def _as_text(value: object) -> object:
    """Marks that reorder text would let a VM's notes pose as part of the page."""
    return escape(printable(value)) if type(value) is str else value


_environment = Environment(
    loader=PackageLoader("tenure.portal"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_as_text,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    function.__name__: function
    for function in (
        *(vm_path, linked, state_of, ssh_line, mib, gib, moment, relative),
        *(change_lines, outcome, counted),
    )
}
_environment.filters["state_words"] = lambda state: _STATES.get(state, state)
