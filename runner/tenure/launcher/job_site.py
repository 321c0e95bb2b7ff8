"""The site as a job gets it: its files, and the mounts through which it reaches the ledger."""

from dataclasses import dataclass, replace
from pathlib import Path

from tenure.launcher.ansible import Mount
from tenure.launcher.engine import Engine
from tenure.ledger.connect import engine_in_vm
from tenure.ledger.ledger import Ledger
from tenure.model.ledger_url import LedgerUrl, Server
from tenure.model.sitefile import SiteFile
from tenure.model.textfile import read_text

_SECRETS = "/run/tenure/secrets"
_STATE = "/run/tenure/state"
_SOCKETS = "/run/tenure/sockets"


@dataclass(frozen=True)
class JobSite:
    files: dict[str, str]
    """To be written into the folder for secrets."""
    config: str
    """Where the job finds its site file."""
    mounts: list[Mount]
    container_options: list[str]


def job_site(file: SiteFile, ledger: Ledger, engine: Engine | None, secrets: Path) -> JobSite:
    mounts = [Mount(secrets, _SECRETS, label="Z")]
    options = [f"--network={file.site.runner.network}"]
    files: dict[str, str] = {}
    if url := file.ledger_url():
        files = {f"ledger-{key}": read_text(Path(name)) for key, name in url.files.items()}
        url = url.with_options({key: f"ledger-{key}" for key in url.files})
        url = ledger.database.with_defaults_filled_in(url)
        if engine:
            url, sockets = _with_sockets_mounted(url)
            mounts += sockets
    elif ledger.file:
        # The ledger's folder alone, so that no job can write to past artifacts.
        mounts.append(Mount(ledger.file.parent, f"{_STATE}/ledger", writable=True, label="z"))
        options += engine.options_to_share(ledger.file) if engine else []
    state = _STATE if engine else str(file.state_dir)
    files |= file.portable(state, engine_in_vm=engine_in_vm(file), ledger=url)
    return JobSite(files, f"{_SECRETS if engine else secrets}/tenure.yml", mounts, options)


def _with_sockets_mounted(url: LedgerUrl) -> tuple[LedgerUrl, list[Mount]]:
    # Docker would make a missing folder, as root.
    folders = sorted({s.host for s in url.servers if s.is_socket and Path(s.host).is_dir()})
    inside = {folder: f"{_SOCKETS}/{number}" for number, folder in enumerate(folders)}
    servers = tuple(Server(inside.get(host, host), port) for host, port in url.servers)
    mounts = [Mount(Path(folder).resolve(), target) for folder, target in inside.items()]
    return replace(url, servers=servers), mounts
