"""What `doctor` says of the `people` file, and of those who have left."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tenure.model.gate_keys import gate_keys
from tenure.model.site import Site
from tenure.model.vm import Vm
from tenure.setup.findings import Finding, ok, warning

_MOST_BAD_ROWS = 20


def check_people_file(site: Site) -> Iterator[Finding]:
    if site.people is None:
        return
    problems = [*site.listed.problems(), *gate_keys(site).problems]
    for problem in problems[:_MOST_BAD_ROWS]:
        yield warning("people", problem, "Correct the row. Nobody else is affected.")
    if more := len(problems[_MOST_BAD_ROWS:]):
        yield warning("people", f"{more} more rows have problems.", "Correct these first.")
    if not problems:
        yield ok("people", f"{site.listed.source}, {len([*site.listed.names])} listed")
    teams = {f"@{team}" for team in site.team_names()}
    for location, entry in site.named_people():
        setting = ".".join(map(str, location))
        if setting == "admins" and entry.startswith("@") and entry[1:] not in site.teams:
            message = f"admins names {entry}, but admins cannot come from the people file."
            yield warning("people", message, "List its members under teams in the site file.")
        elif entry.startswith("@") and entry not in teams:
            message = f"{setting} names the team {entry[1:]}, which has no members."
            yield warning("people", message, "Check its spelling, or remove it.")


def check_leavers(site: Site, vms: Sequence[Vm]) -> Iterator[Finding]:
    left = defaultdict(list)
    for vm in vms:
        if site.has_left(vm.owner):
            left[vm.owner].append(vm.name)
    for owner, names in sorted(left.items()):
        message = f"{owner} is not one of the site's users, but owns {', '.join(names)}."
        command = shlex.join(("tenure", "transfer", "--owner", owner, "--to", "USER"))
        yield warning("owners", message, "If they have left, run:", command)
    for team, managers in site.managers.items():
        for manager in filter(site.has_left, managers):
            message = f"{manager} is not one of the site's users, but still manages {team}."
            yield warning("owners", message, "Remove the name from managers in the site file.")
