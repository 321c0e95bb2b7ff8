"""Plans and results of jobs, for people. With `fold`, many similar VMs are one entry."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, TextIO

from tenure.api import JobResult, VmInfo
from tenure.api.wording import is_disk, ssh_line, state_of
from tenure.cli import colour, folding, output
from tenure.cli.colour import Coloured
from tenure.cli.gate.allowed import command_line, gate_user, word_remedy
from tenure.cli.options import Common
from tenure.cli.render import console_line, gib, short_time
from tenure.model.actions import Action
from tenure.model.units import format_size
from tenure.text import counted

_SIGNS: dict[str, Coloured] = {
    Action.CREATE: Coloured("+", colour.GREEN),
    Action.ADOPT: Coloured("+", colour.GREEN),
    Action.DELETE: Coloured("-", colour.RED),
    Action.RELEASE: Coloured("-", colour.RED),
}
_CHANGE_SIGN = Coloured("~", colour.YELLOW)
_STEP_OUTCOMES = {
    "ok": "nothing to change",
    "changed": "done",
    "failed": "failed",
    "skipped": "not run",
}
_MOST_NOTE_CHARACTERS = 60


class _Problem(NamedTuple):
    tell: Callable[[str], None]
    vm: VmInfo
    text: str


def print_plan(vms: Sequence[VmInfo], file: TextIO | None = None, *, fold: bool) -> None:
    def key(vm: VmInfo) -> Hashable:
        if vm.error:
            return _general(vm, [vm.error.message])
        return _planned_action(vm), owner_of(vm), _general(vm, folded_lines(vm))

    def folded_lines(vm: VmInfo) -> list[str]:
        return _change_lines(vm) if owner_of(vm) else _lines_for_many_owners(vm, personal_keys)

    shown = [vm for vm in vms if vm.error or (vm.action and vm.action is not Action.NONE)]
    owner_of, personal_keys = _owner_to_group_by(shown), _personal_keys(shown)
    groups = folding.alike(shown, key, fold=fold)
    for group in groups:
        _print_planned(group, folded_lines if len(group) > 1 else _change_lines, file)
    actions = Counter(str(vm.action) for vm in vms if not vm.error)
    counts = [
        f"{n} to {action.replace('_', ' ')}" for action, n in actions.items() if action != "none"
    ]
    if len(vms) > 1 and counts:
        unchanged = [f"{actions['none']} unchanged"] if actions["none"] else []
        flags = "--dry-run --json" if gate_user.get() else "-v"
        how = f" Add {flags} to see each VM." if len(groups) < len(shown) else ""
        output.say(f"{', '.join([*counts, *unchanged])}.{how}", file)
    elif not counts and not any(vm.error for vm in vms):
        output.say("Nothing to do.", file)


def _print_planned(
    group: Sequence[VmInfo], lines_of: Callable[[VmInfo], list[str]], file: TextIO | None
) -> None:
    vm, names = group[0], _label(group)
    if vm.error:
        (message,) = _shared(group, lambda vm: [vm.error.message] if vm.error else [])
        output.say_wrapped(f" {names}: {message}", file, lead=Coloured("!", colour.RED))
        return
    sign = _SIGNS.get(str(vm.action), _CHANGE_SIGN)
    action, lines = _planned_action(vm), _shared(group, lines_of)
    if len(group) == 1:
        where = f"VMID {vm.vmid}{vm.node and f' on {vm.node}'}, owner {vm.owner}"
        output.say((sign, f" {names}: {action} ({where})"), file)
        for line in lines:
            output.say(f"    {line}", file)
        return
    output.say_wrapped(f" {names}: {action}", file, lead=sign)
    addresses = f"ip: {folding.ranges(vm.ip for vm in group)}"
    for line in (_places(group), *(addresses if x == "ip: <address>" else x for x in lines)):
        output.say_wrapped(f"    {line}", file, indent=6)


def _planned_action(vm: VmInfo) -> str:
    """A live VM must not hide among those that are deleted to empty the trash."""
    if vm.action is Action.DELETE and vm.changes.get("state") == ["trashed", "deleted"]:
        return "delete, from the trash"
    return str(vm.action).replace("_", " ") + (", with a restart" if vm.restart else "")


def print_outcomes(vms: Sequence[VmInfo], *, fold: bool) -> None:
    def key(vm: VmInfo) -> Hashable:
        return owner_of(vm), _general(vm, _outcome(vm, with_place=False))

    changed = [vm for vm in vms if not vm.error and vm.action is not Action.NONE]
    unchanged = [vm for vm in vms if not vm.error and vm.action is Action.NONE]
    counts_unchanged = fold and len(unchanged) > 3
    owner_of = _owner_to_group_by(changed)
    for group in folding.alike(changed + ([] if counts_unchanged else unchanged), key, fold=fold):
        if len(group) == 1:
            done, *details = _outcome(group[0], with_place=True)
            output.say(f"{group[0].name}: {done}")
            for line in details:
                output.say(f"  {line}")
            continue
        done, *details = _shared(group, partial(_outcome, with_place=False))
        if any("<address>" in line for line in details):
            details.insert(0, f"addresses {folding.ranges(vm.ip for vm in group)}")
        if group[0].action in (Action.CREATE, Action.DELETE):
            details.insert(0, _places(group))
        output.say_wrapped(f"{_label(group)}: {done}")
        for line in details:
            output.say_wrapped(f"  {line}", indent=4)
    if counts_unchanged:
        output.say(f"{len(unchanged)} VMs: nothing to do")


def _outcome(vm: VmInfo, *, with_place: bool) -> list[str]:
    """What was done, and then the details."""
    done = Action(str(vm.action)).done + (" and restarted" if vm.restart else "")
    details = _change_lines(vm)
    if vm.action is Action.CREATE:
        done += f" as {vm.vmid} on {vm.node}" * with_place + f", {vm.power}"
        done += f", until {vm.expires.date()}" if vm.expires else ""
        details = (console_line(vm) or ssh_line(vm) or "Its address comes from DHCP.").split("\n")
        if vm.console and vm.ip:
            details.append(f"Give the installer the address {vm.ip}.")
    elif vm.action is Action.DELETE and vm.state == "trashed":
        done = f"in the trash until {short_time(vm.earliest_deletion)} UTC"
        details = [f"To bring it back: {command_line(['undelete', str(vm.vmid)])}"]
    elif vm.action is Action.UNDELETE:
        done += f", {vm.power}"
    elif vm.action is Action.OFFER:
        done, details = f"offered to {vm.offered_to}, who has not accepted yet", []
    elif vm.action is Action.SETTLE:
        done += f", now {state_of(vm)}"
    elif vm.action is Action.REBOOT and "power" in vm.changes:
        done, details = "started, as it was stopped", []
    elif vm.action in (Action.START, Action.STOP, Action.REBOOT, Action.EXPIRE, Action.DECLINE):
        details = []
    return [done, *details]


def print_steps(vms: Sequence[VmInfo], *, fold: bool) -> None:
    for group in folding.alike(vms, lambda vm: tuple((vm.steps or {}).items()), fold=fold):
        for step, outcome in (group[0].steps or {}).items():
            said = Coloured(_STEP_OUTCOMES[outcome], colour.RED if outcome == "failed" else None)
            output.say((f"{_label(group)}: step {step}: ", said))


def print_problems(result: JobResult, common: Common) -> None:
    result = result.reworded(word_remedy)
    output.warn_of_all(result.warnings, fold=common.folds)
    print_vm_problems(result.vms, fold=common.folds)
    if result.error and all(vm.error != result.error for vm in result.vms):
        output.complain(str(result.error))


def print_vm_problems(vms: Sequence[VmInfo], *, fold: bool) -> None:
    def key(problem: _Problem) -> Hashable:
        return problem.tell, _general(problem.vm, [problem.text])

    problems: list[_Problem] = []
    for vm in vms:
        problems += [_Problem(output.complain, vm, str(vm.error))] if vm.error else []
        problems += [_Problem(output.warn, vm, warning) for warning in vm.warnings]
    for group in folding.alike(problems, key, fold=fold):
        tell, vm, text = group[0]
        if any(problem.text != text for problem in group):
            (text,) = _general(vm, [text])
        tell(f"{_label([problem.vm for problem in group])}: {text}")


def print_drift(result: JobResult, *, fold: bool) -> None:
    found = [(d, folding.generalised(d.message, d.name, d.vmid)) for d in result.drift]
    for group in folding.alike(found, lambda pair: pair[1], fold=fold):
        if len(group) == 1:
            output.say(group[0][0].message)
        else:
            names = folding.label([drift.name or str(drift.vmid) for drift, _ in group])
            output.say_wrapped(f"{names}: {group[0][1]}")
            output.say_wrapped(f"  VMIDs {folding.ranges(drift.vmid for drift, _ in group)}")


def _label(group: Sequence[VmInfo]) -> str:
    return folding.label([vm.name for vm in group])


def _general(vm: VmInfo, lines: Sequence[str]) -> tuple[str, ...]:
    return tuple(folding.generalised(line, vm.name, vm.vmid, vm.ip) for line in lines)


def _shared(group: Sequence[VmInfo], lines_of: Callable[[VmInfo], list[str]]) -> list[str]:
    """The lines of similar VMs. One that is not the same for all has placeholders."""
    versions = zip(*map(lines_of, group), strict=True)
    return [v[0] if len(set(v)) == 1 else _general(group[0], v[:1])[0] for v in versions]


def _owner_to_group_by(vms: Sequence[VmInfo]) -> Callable[[VmInfo], str | None]:
    """The VMs of a few owners are kept apart. Those of many, such as a whole class, are folded."""
    has_few_owners = len({vm.owner for vm in vms}) < folding.FEWEST
    return lambda vm: vm.owner if has_few_owners else None


def _new_keys(vm: VmInfo) -> list[str]:
    return vm.changes.get("ssh_keys", [None, []])[1] if vm.action is Action.CREATE else []


def _personal_keys(vms: Sequence[VmInfo]) -> set[str]:
    """The SSH keys that go to the new VMs of one owner only."""
    owners = Counter(key for key, _ in {(key, vm.owner) for vm in vms for key in _new_keys(vm)})
    return {key for key, count in owners.items() if count == 1}


def _lines_for_many_owners(vm: VmInfo, personal_keys: set[str]) -> list[str]:
    """Each person has other keys, so those are counted. A VM with one more still stands apart."""
    if not (personal := personal_keys.intersection(_new_keys(vm))):
        return _change_lines(vm)
    shared = [_value("ssh_keys", [key]) for key in _new_keys(vm) if key not in personal]
    keys = ", ".join([*shared, f"{counted(len(personal), 'key')} for each owner"])
    return _change_lines(vm.replace(changes=vm.changes | {"ssh_keys": [None, keys]}))


def _places(group: Sequence[VmInfo]) -> str:
    nodes, owners = {vm.node for vm in group if vm.node}, {vm.owner for vm in group}
    where = f" on {', '.join(sorted(nodes))}" if nodes else ""
    whose = f"owner{'s' * (len(owners) > 1)} {folding.ranges(owners)}"
    return f"VMIDs {folding.ranges(vm.vmid for vm in group)}{where}; {whose}"


def _change_lines(vm: VmInfo) -> list[str]:
    if vm.action is Action.DELETE and vm.state == "trashed":
        return [f"It stays in the trash until {short_time(vm.earliest_deletion)} UTC."]
    if vm.action is Action.DELETE:
        return []
    return [
        f"{field}: {_value(field, new)}"
        if old is None
        else f"{field}: {_value(field, old)} -> {_value(field, new)}"
        for field, (old, new) in vm.changes.items()
    ]


def _value(field: str, value: Any) -> str:
    if value is None or value in ([], {}):
        return "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    if field in ("memory", "balloon"):
        return format_size(value)
    if isinstance(value, int | float) and is_disk(field):
        return gib(value)
    if field == "expires":
        return f"{short_time(value)} UTC"
    if field == "ssh_keys" and not isinstance(value, str):
        return ", ".join(f"...{key[-8:]}" for key in value)
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    text = " ".join((", ".join(value) if isinstance(value, list) else str(value)).split())
    # Any other value may name what is lost, such as snapshots.
    is_cut = field == "notes" and len(text) > _MOST_NOTE_CHARACTERS
    return f"{text[:_MOST_NOTE_CHARACTERS]}..." if is_cut else text
