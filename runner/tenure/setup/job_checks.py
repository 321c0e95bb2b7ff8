"""The checks of `doctor` for what a job needs of the ledger and of the network."""

import json
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tenure.errors import FailedError
from tenure.launcher.engine import Engine
from tenure.launcher.isolation import find_isolation
from tenure.launcher.job_site import job_site
from tenure.launcher.mounts import site_mounts
from tenure.ledger.database import Database, LedgerError
from tenure.ledger.ledger import Ledger
from tenure.model.sitefile import SiteFile
from tenure.setup.findings import Finding, failure, ok

IN_THE_IMAGE = "in the image"

_PROBE_SECONDS = 180
_HINT = (
    "A job uses the network that runner.network names. It sees only those files of this host that "
    "the site file and the ledger's URL name. It does not see variables such as PGSSLROOTCERT."
)


def check_database_rights(file: SiteFile) -> Iterator[Finding]:
    if (url := file.ledger_url()) is None:
        return
    with closing(Database.postgresql(url, file.ledger_password())) as database:
        try:
            database.try_creating_a_table()
        except LedgerError as error:
            hint = "Its user must be able to create tables. Make it the owner of the database."
            yield failure("ledger", error.message, hint)


def check_from_image(file: SiteFile, ledger: Ledger) -> Iterator[Finding]:
    isolation = find_isolation(file.site.runner)
    if isolation.engine is None:
        return
    problems = _probe(file, ledger, isolation.engine, str(isolation.image_id))
    for problem in filter(None, problems.values()):
        yield failure(IN_THE_IMAGE, problem, _HINT)
    if not any(problems.values()):
        has_ledger = ledger.file or file.site.ledger
        yield ok(
            IN_THE_IMAGE, f"a job reaches {'the ledger and ' if has_ledger else ''}the cluster"
        )


def _probe(file: SiteFile, ledger: Ledger, engine: Engine, image: str) -> dict[str, str | None]:
    name, turns = f"tenure_doctor_{secrets.token_hex(6)}", ledger.database.turns
    lent: AbstractContextManager[None] = turns.lend() if turns else nullcontext()
    with TemporaryDirectory(prefix="tenure-") as folder:
        site = job_site(file, ledger, engine, Path(folder))
        for file_name, text in site.files.items():
            Path(folder, file_name).touch(mode=0o600)
            Path(folder, file_name).write_text(text, encoding="utf-8")
        command = [engine.executable, "run", "--rm", f"--name={name}", *engine.run_options()]
        command += [mount.option() for mount in (*site_mounts(file), *site.mounts)]
        command += [*site.container_options, f"--env=TENURE_CONFIG={site.config}", image]
        command += ["python3", "-P", "-m", "tenure.launcher.probe"]
        try:
            with lent:
                done = subprocess.run(
                    command,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=_PROBE_SECONDS,
                )
        except subprocess.TimeoutExpired:
            engine.end_container(name)
            raise _cannot_run(engine, f"it gave no answer in {_PROBE_SECONDS} s") from None
    try:
        return dict(json.loads(done.stdout))
    except ValueError:
        said = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        raise _cannot_run(engine, said[-1].rstrip(".")) from None


def _cannot_run(engine: Engine, why: str) -> FailedError:
    return FailedError(
        "engine_unusable",
        f"{engine.name} cannot run a job: {why}.",
        "Check runner.network and runner.mounts in the site file.",
    )
