"""Finds and reads the site file, with its environment stand-ins and its secrets."""

import copy
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tenure.errors import InvalidError
from tenure.model import peoplefile
from tenure.model.cluster import is_token_id
from tenure.model.ledger_url import SECRET_FILE_OPTIONS, LedgerUrl
from tenure.model.site import ProvisionStep, Site
from tenure.model.textfile import expand_home, read_secret, read_text
from tenure.model.validation import validate
from tenure.model.yamlfile import parse_yaml

_SEARCHED = ("tenure.yml", "~/.config/tenure/tenure.yml", "/etc/tenure/tenure.yml")
_LEDGER_FILE_VARIABLES = {
    "sslrootcert": "TENURE_LEDGER_CA_FILE",
    "sslcert": "TENURE_LEDGER_CERT_FILE",
    "sslkey": "TENURE_LEDGER_KEY_FILE",
}


@dataclass(frozen=True)
class SiteFile:
    site: Site
    path: Path
    digest: str
    _data: dict[str, Any] = field(repr=False)
    _environment: Mapping[str, str] = field(repr=False)
    _people_text: str = field(default="", repr=False)

    def reloaded(self) -> "SiteFile":
        """As the file is now."""
        return load_site(self.path, self._environment)

    def resolve(self, path: Path) -> Path:
        """Relative paths start at the site file."""
        return self.path.parent / expand_home(path)

    def role_folder(self, step: ProvisionStep) -> Path | None:
        """The folder of a role of the site's own. Ansible finds any other role by its name."""
        folder = self.resolve(Path(step.role) if "/" in step.role else Path("roles", step.role))
        return folder.resolve() if folder.is_dir() else None

    @property
    def state_dir(self) -> Path:
        return self.resolve(self.site.state_dir)

    @property
    def ca_file(self) -> Path | None:
        ca_file = self.site.proxmox.ca_file
        return self.resolve(ca_file) if ca_file else None

    @property
    def ledger_file(self) -> Path:
        """Where the ledger is, unless the site names a database."""
        return self.state_dir / "ledger" / "ledger.db"

    @property
    def secret_files(self) -> list[Path]:
        site, url = self.site, self.ledger_url()
        named = (
            site.proxmox.token_secret_file,
            site.proxmox.password_file,
            site.ledger_password_file,
            *(Path(url.files[key]) for key in SECRET_FILE_OPTIONS if url and key in url.files),
            site.portal.secret_file,
            site.portal.oidc.client_secret_file if site.portal.oidc else None,
            site.provision.secret_file if site.provision else None,
        )
        return [self.resolve(path) for path in named if path]

    def api_secret(self) -> str:
        """The token's secret, or the user's password."""
        access = self.site.proxmox
        if path := access.token_secret_file if access.token_id else access.password_file:
            return read_secret(self.resolve(path))
        if secret := self._environment.get("PVE_API_PASSWORD", "").strip():
            return secret
        key = "token_secret_file" if access.token_id else "password_file"
        raise InvalidError(
            "no_secret",
            f"{self.path} has no secret for Proxmox.",
            f"Set proxmox.{key}, or PVE_API_PASSWORD.",
        )

    def ledger_url(self) -> LedgerUrl | None:
        """With the whole path of each file, whether the URL or the environment names it."""
        if not self.site.ledger:
            return None
        url = LedgerUrl.parse(self.site.ledger.get_secret_value())
        added = {
            key: path
            for key, variable in _LEDGER_FILE_VARIABLES.items()
            if key not in url.options and (path := _file_named_by(variable, self._environment))
        }
        # Without this, libpq would fall back to a connection that it has not verified.
        if "sslrootcert" in added and "sslmode" not in url.options:
            added["sslmode"] = "verify-full"
        return self.with_whole_paths(url).with_options(added)

    def with_whole_paths(self, url: LedgerUrl) -> LedgerUrl:
        return url.with_options({k: str(self.resolve(Path(n))) for k, n in url.files.items()})

    def ledger_password(self) -> str | None:
        path = self.site.ledger_password_file
        return read_secret(self.resolve(path)) if path else None

    def provision_secret(self) -> str | None:
        if self.site.provision is None:
            return None
        if self.site.provision.secret_file is None:
            raise InvalidError(
                "no_secret",
                f"{self.path} has a provision section, but no provisioning secret.",
                "Set provision.secret_file, or TENURE_PROVISION_SECRET_FILE.",
            )
        return read_secret(self.resolve(self.site.provision.secret_file))

    def portable(
        self, state_dir: str, *, engine_in_vm: bool, ledger: LedgerUrl | None = None
    ) -> dict[str, str]:
        """This site as the files of one folder, `tenure.yml` among them, needing nothing else."""
        data = copy.deepcopy(self._data)
        data["state_dir"] = state_dir
        data["runner"] = {"engine_in_vm": engine_in_vm}
        if ledger:
            data["ledger"] = ledger.text
        files = {"api-secret": self.api_secret()}
        key = "token_secret_file" if self.site.proxmox.token_id else "password_file"
        data["proxmox"][key] = "api-secret"
        if self.ca_file:
            files["ca.pem"], data["proxmox"]["ca_file"] = read_text(self.ca_file), "ca.pem"
        if password := self.ledger_password():
            files["ledger-password"], data["ledger_password_file"] = password, "ledger-password"
        if secret := self.provision_secret():
            files["provision-secret"], data["provision"]["secret_file"] = secret, "provision-secret"
        if self.site.people:
            data["people"] = f"people{self.site.people.suffix}"
            files[data["people"]] = self._people_text
        # JSON is YAML, provided that no character is written as a surrogate pair.
        return files | {"tenure.yml": json.dumps(data, ensure_ascii=False)}


def find_site_file(given: Path | None, environment: Mapping[str, str]) -> Path:
    if named := given or environment.get("TENURE_CONFIG", "").strip():
        return expand_home(named)
    for candidate in map(expand_home, _SEARCHED):
        if os.path.lexists(candidate):
            return candidate
    raise InvalidError(
        "no_site_file",
        f"There is no site file at {', '.join(_SEARCHED[:-1])} or {_SEARCHED[-1]}.",
        "Run `tenure init` to write one, or name one with --config.",
    )


def load_site(given: Path | None = None, environment: Mapping[str, str] = os.environ) -> SiteFile:
    path = find_site_file(given, environment)
    text = read_text(path)
    document = parse_yaml(text, str(path))
    data = document.content
    _fill_from_environment(data, environment)
    site = validate(Site, data, document.where)
    people_text = ""
    if site.people:
        people_path = path.parent / expand_home(site.people)
        people_text = _text_of(people_path)
        site = site.with_people(peoplefile.read_people(people_text, str(people_path)))
    digest = hashlib.sha256(text.encode()).hexdigest()
    return SiteFile(site, path.absolute(), digest, data, environment, people_text)


def _text_of(path: Path) -> str:
    """In the `people` file, a byte that is not UTF-8 must spoil its own cell and no other row."""
    return read_text(path, peoplefile.MAX_BYTES, errors="replace")


def _file_named_by(variable: str, environment: Mapping[str, str]) -> str | None:
    # AWX turns a blank field into an empty file.
    name = environment.get(variable, "").strip()
    path = Path(name).absolute()
    blank = not name or (path.is_file() and not _text_of(path).strip())
    return None if blank else str(path)


def _fill_from_environment(data: dict[str, Any], environment: Mapping[str, str]) -> None:
    def stand_in(section: Any, key: str, value: str | None, *unless: str) -> None:
        if value and isinstance(section, dict) and not any(map(section.get, (key, *unless))):
            section[key] = value

    def text(name: str) -> str:
        return environment.get(name, "").strip()

    def file(name: str) -> str | None:
        return _file_named_by(name, environment)

    if data.get("proxmox") is None and text("PVE_API_ENDPOINT"):
        data["proxmox"] = {}
    proxmox, username = data.get("proxmox"), text("PVE_API_USERNAME")
    stand_in(proxmox, "url", text("PVE_API_ENDPOINT"))
    stand_in(proxmox, "token_id" if is_token_id(username) else "user", username, "token_id", "user")
    stand_in(proxmox, "ca_file", file("TENURE_CA_FILE"), "fingerprint", "insecure")
    stand_in(data, "people", file("TENURE_PEOPLE_FILE"))
    stand_in(data, "ledger", text("TENURE_LEDGER"))
    stand_in(data.get("provision"), "secret_file", file("TENURE_PROVISION_SECRET_FILE"))
