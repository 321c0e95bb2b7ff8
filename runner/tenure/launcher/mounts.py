"""What a site adds to its containers: `runner.mounts`, and the folders of its own roles."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tenure.errors import InvalidError
from tenure.launcher.ansible import Mount
from tenure.model.job_request import JobRequest
from tenure.model.sitefile import SiteFile

_ROLES = "/run/tenure/roles"


def site_mounts(file: SiteFile) -> list[Mount]:
    mounts = []
    for text in file.site.runner.mounts:
        source, target, *mode = text.split(":")
        path = file.resolve(Path(source))
        # Docker would make it, as root.
        if not path.exists():
            raise InvalidError(
                "bad_mount",
                f"runner.mounts names {path}, which does not exist.",
                f"Create it, or correct {file.path}.",
            )
        mounts.append(Mount(path.resolve(), target, writable=mode == ["rw"]))
    return mounts


def masks(file: SiteFile, mounts: Iterable[Mount], blanks: Path) -> Iterator[Mount]:
    """Cover whatever these mounts would show of the site's file, secrets and state.

    `blanks` is a folder that holds an empty `file` and an empty `folder`.
    """
    state = file.state_dir.resolve()
    records = (state / name for name in ("ledger", "runs", "artifacts", "portal"))
    private = {path.resolve() for path in (file.path, *file.secret_files, *records)}
    for mount in mounts:
        if any(mount.source.is_relative_to(path) for path in private):
            raise InvalidError(
                "bad_mount",
                f"{mount.source} is private to the site, and a playbook may not see it.",
                "Keep the playbook and runner.mounts apart from the site's secrets and state.",
            )
        shown = {p for p in (*private, state) if mount.source in p.parents and os.path.lexists(p)}
        for path in sorted(path for path in shown if shown.isdisjoint(path.parents)):
            blank = blanks / ("folder" if path.is_dir() else "file")
            yield Mount(blank, f"{mount.target.rstrip('/')}/{path.relative_to(mount.source)}")


def own_roles(file: SiteFile, job_request: JobRequest) -> dict[str, Path]:
    """The folder of each step that the job may run, where its role is on this host."""
    if job_request.operation != "provision" or not file.site.provision:
        return {}
    folders = {name: file.role_folder(step) for name, step in file.site.provision.steps.items()}
    return {name: folder for name, folder in folders.items() if folder}


def mount_roles(roles: dict[str, Path]) -> tuple[list[Mount], dict[str, str]]:
    """Return the mounts and each step's role inside. A role may depend on those beside it."""
    parents = sorted({folder.parent for folder in roles.values()})
    inside = {parent: f"{_ROLES}/{number}" for number, parent in enumerate(parents)}
    paths = {name: f"{inside[folder.parent]}/{folder.name}" for name, folder in roles.items()}
    return [Mount(parent, target) for parent, target in inside.items()], paths
