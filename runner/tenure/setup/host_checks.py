"""The checks of `doctor` that look at this machine and at the ledger."""

import os
import shlex
import stat
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from tenure.launcher.isolation import ImageError, find_isolation
from tenure.ledger import key_values
from tenure.ledger.ledger import Ledger
from tenure.lifecycle.notices import is_notice_url, notice_url
from tenure.model.site import Runner, Site
from tenure.model.sitefile import SiteFile
from tenure.model.sshkeys import local_public_keys
from tenure.model.vm import State
from tenure.policy.quota import RESOURCES
from tenure.setup.findings import Finding, failure, from_error, guarded, ok, warning
from tenure.text import counted

# A daily cron job, with some slack.
_REAP_IS_OVERDUE = timedelta(hours=26)
_ANY_USER = "tenure-doctor"


def check_secrets(file: SiteFile) -> Iterator[Finding]:
    site, paths = file.site, file.secret_files
    # A notice URL may hold a password or a webhook's key.
    holds_urls = site.notify.default or any(user.notify for user in site.users.values())
    problems = [finding for path in paths for finding in _check_secret_file(path)]
    yield from problems
    has_proxy_login = site.proxmox.proxy and "@" in site.proxmox.proxy.get_secret_value()
    if (holds_urls or has_proxy_login) and file.path.stat().st_mode & stat.S_IROTH:
        what = "the proxy's password" if has_proxy_login else "the notice URLs"
        message = f"Everyone can read the site file, which contains {what}."
        yield warning("secrets", message, "Run:", _chmod("o=", file.path))
    elif paths and not problems:
        yield ok(
            "secrets", (f"{', '.join(path.name for path in paths)}: other users have no access")
        )
    file.provision_secret()


def _check_secret_file(path: Path) -> Iterator[Finding]:
    try:
        mode = path.stat().st_mode
    except OSError as error:
        hint = "Check the path and its permissions."
        yield failure("secrets", f"{path} cannot be read: {error.strerror}.", hint)
        return
    if mode & stat.S_IRWXO:
        yield failure(
            "secrets", f"Every user on this host has access to {path}.", "Run:", _chmod("600", path)
        )
    elif mode & stat.S_IRWXG:
        message = f"The group of {path} has access to it, so its members can bypass tenure."
        yield warning("secrets", message, "If you do not want that, run:", _chmod("600", path))


def _chmod(mode: str, path: Path) -> str:
    return shlex.join(("chmod", mode, str(path)))


def check_people(site: Site, user: str) -> Iterator[Finding]:
    if not site.admins:
        hint = f"Add `admins: [{user}]` to the site file."
        yield warning("admins", "Nobody is an admin, so nobody can adopt or reap.", hint)
    listed = site.keys_of(user)
    if not (listed or site.defaults.ssh_keys or local_public_keys()):
        message = f"{user} has no SSH key, and so would not be able to log in to a new VM."
        yield warning("SSH key", message, "Run:", "ssh-keygen -t ed25519")


def check_quotas(site: Site) -> Iterator[Finding]:
    """A team's quota replaces its members' own, so a key that it leaves out is no bound."""
    personal = (site.quotas.default, *site.quotas.users.values())
    bounded = [key for key in RESOURCES if any(isinstance(getattr(q, key), int) for q in personal)]
    for team, quota in site.quotas.teams.items():
        if missing := ", ".join(key for key in bounded if getattr(quota, key) is None):
            message = (
                f"The quota of team {team} has no limit on {missing}, although users have one."
            )
            hint = f"Set each under quotas.teams.{team}, to a number or to `unlimited`."
            yield warning("quotas", message, hint)


def check_engine(runner: Runner) -> Iterator[Finding]:
    try:
        isolation = find_isolation(runner)
    except ImageError as error:
        engine, image = error.engine, from_error("image", error)
    else:
        if isolation.name == "container":
            yield ok("engine", "Jobs run in this container")
            return
        if isolation.engine is None:
            hint = "To isolate them, install podman and remove runner.engine from the site file."
            yield warning("engine", "Jobs run on this host, without isolation.", hint)
            return
        engine, image = isolation.engine, ok("image", f"{runner.image} matches this tenure")
    driver = engine.storage_driver()
    if driver == "vfs":
        yield warning(
            "engine",
            f"{engine.name} stores images with vfs, which adds seconds to every job.",
            "Install fuse-overlayfs, and set the storage driver to overlay (for podman, in "
            "~/.config/containers/storage.conf, after `podman system reset`, which removes all "
            "of this account's images and containers).",
        )
    else:
        yield ok("engine", f"{engine.name}, with {driver} storage")
    yield image


def check_ledger(file: SiteFile, ledger: Ledger, now: datetime) -> Iterator[Finding]:
    with ledger.read() as db:
        vms, last_reap = db.vms.with_trash(), db.key_values.get(key_values.LAST_REAP)
        unsettled = [vm for vm in vms if vm.pending or vm.state is State.STUCK]
        quiet = not db.jobs.any_alive()
    places = (ledger.file, file.state_dir / "artifacts", file.state_dir, *file.state_dir.parents)
    existing = [place for place in places if place and os.path.exists(place)]  # noqa: PTH110
    needed = [place for place in existing if file.state_dir in (place, *place.parents)]
    if closed := [place for place in needed or existing[:1] if not os.access(place, os.W_OK)]:
        hint = "Give this account write access, or set state_dir in the site file."
        yield failure("ledger", f"{closed[0]} cannot be written.", hint)
    elif ledger.file or file.site.ledger:
        yield ok("ledger", f"{ledger.database.label}, {counted(len(vms), 'VM')}")
    else:
        yield ok("ledger", f"the first job will create it in {file.state_dir}")
    if unsettled and quiet:
        message = f"Interrupted jobs have left unfinished changes on {len(unsettled)} of the VMs."
        yield warning("ledger", message, "Run:", "tenure reconcile")
    leased = [vm for vm in vms if vm.expires and not vm.trashed]
    if file.site.leases or leased or any(vm.trashed for vm in vms):
        findings = _check_leases(file, {vm.owner for vm in leased}, last_reap, now)
        yield from guarded("leases", findings, f"notices are set up; last reap {last_reap}")


def _check_leases(
    file: SiteFile, owners: set[str], last_reap: str | None, now: datetime
) -> Iterator[Finding]:
    site = file.site
    untold = [user for user in owners | site.users.keys() if not notice_url(site, user)]
    if not site.notify.default and (untold or not site.users):
        message = "VMs expire, and not every owner would get a notice first."
        yield warning("leases", message, "Set notify.default in the site file to an Apprise URL.")
    if site.notify.default and (unreachable := sorted(owners.intersection(untold))):
        message = f"There is no usable e-mail address for {', '.join(unreachable)}."
        yield warning(
            "leases",
            message,
            "They get no notice until each has an email address with no apostrophe in it.",
        )
    keys = {f"users.{user}.notify": user for user, entry in site.users.items() if entry.notify}
    for key, user in (keys | {"notify.default": _ANY_USER}).items():
        if (url := notice_url(site, user, "doctor@example.org")) and not is_notice_url(url):
            message = (
                f"{key} is not an Apprise URL. "
                "Expired VMs are not deleted until their notice is delivered."
            )
            yield failure("leases", message, "Write it like mailto://mail.example.org?to=...")
    if last_reap is None or now - datetime.fromisoformat(last_reap) > _REAP_IS_OVERDUE:
        when = f"last ran at {last_reap}" if last_reap else "has never run"
        message = f"`tenure reap` {when}. Leases are enforced only when it runs."
        line = f"0 * * * * {_program()} reap --config {shlex.quote(str(file.path))}"
        yield warning("leases", message, "Add to an admin's crontab:", line)


def _program() -> str:
    """Cron's PATH is short."""
    return f"{shlex.quote(sys.executable)} -m tenure"
