"""Writes the image's build context: tenure's sources, and a site's additions to them."""

import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tenure.errors import FailedError, InvalidError
from tenure.launcher.engine import BASE_LABEL, CODE_HASH_LABEL
from tenure.sources import DEFINITION, IMAGE_FILES, Sources, code_hash, find_sources, is_litter

CONTAINERFILE = "Containerfile"

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_EXTRAS_HINT = "Correct the file, or `runner.extra` in the site file."


@dataclass(frozen=True)
class Additions:
    """Files from outside tenure that go into a build."""

    galaxy: Path | None = None
    python: Path | None = None
    system: Path | None = None
    pip_cert: Path | None = None
    ca: Path | None = None


def default_base() -> str:
    definition = yaml.safe_load((find_sources().image_files / DEFINITION).read_text())
    return str(definition["images"]["base_image"]["name"])


def write_context(context: Path, base: str, additions: Additions) -> None:
    """Fill `context` with a Containerfile and all that it copies."""
    _clear(context)
    with tempfile.TemporaryDirectory(prefix="tenure-sources-") as folder:
        root = Path(folder)
        staged = _stage_sources(root)
        definition = yaml.safe_load((root / DEFINITION).read_text())
        definition["images"]["base_image"]["name"] = base
        # The hash is of the copy, so the label is true even if a file is edited meanwhile.
        definition["additional_build_steps"]["append_final"].append(
            f'LABEL {CODE_HASH_LABEL}={code_hash(staged)} {BASE_LABEL}="{base}"'
        )
        if additions.galaxy:
            _merge_galaxy(additions.galaxy, root, definition)
        if additions.python:
            _append(additions.python, root / "requirements.txt")
        if additions.system:
            _append(additions.system, root / "bindep.txt")
        if additions.pip_cert:
            _trust_in_build(additions.pip_cert, root, definition)
        if additions.ca:
            _trust_in_jobs(additions.ca, root, definition)
        (root / DEFINITION).write_text(yaml.safe_dump(definition))
        _run_builder(root / DEFINITION, context)


def _clear(context: Path) -> None:
    """Remove an earlier context, in which ansible-builder would keep files deleted since."""
    try:
        context.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in context.iterdir()}
        if names == {CONTAINERFILE, "_build"}:
            shutil.rmtree(context / "_build")
            return
    except OSError as error:
        message = f"Cannot write the build context to {context}: {error.strerror}."
        raise InvalidError("bad_context", message, "Name a new or empty folder.") from error
    if names:
        message = f"{context} contains files that are not part of a build context."
        raise InvalidError("bad_context", message, "Name a new or empty folder.")


def _stage_sources(root: Path) -> Sources:
    """Copy the sources into a checkout's layout, which is what the definition names."""
    sources, staged = find_sources(), Sources.of_checkout(root)
    _copy_tree(sources.package, staged.package, without=("image_files", "portal"))
    _copy_tree(sources.collection, staged.collection)
    for name in IMAGE_FILES:
        shutil.copyfile(sources.image_files / name, root / name)
    return staged


def _copy_tree(source: Path, target: Path, without: tuple[str, ...] = ()) -> None:
    def ignored(parent: str, names: list[str]) -> list[str]:
        at_top = Path(parent) == source
        return [name for name in names if is_litter(name) or (at_top and name in without)]

    try:
        shutil.copytree(source, target, ignore=ignored)
    except OSError as error:
        message = f"Cannot copy {source} for the build: {error}."
        raise InvalidError("bad_build_file", message, "Make all of it readable.") from error


def _read(path: Path, hint: str = _EXTRAS_HINT) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror}."
        raise InvalidError("bad_build_file", message, hint) from error


def _append(extra: Path, staged: Path) -> None:
    staged.write_text(f"{_read(staged)}\n{_read(extra)}\n", encoding="utf-8")


def _merge_galaxy(extra: Path, root: Path, definition: dict[str, Any]) -> None:
    staged = root / "requirements.yml"
    merged, wanted = _galaxy_requirements(staged), _galaxy_requirements(extra)
    merged["roles"] += wanted["roles"]
    for number, entry in enumerate(wanted["collections"]):
        if (source := _local_source(entry, extra)) is None:
            merged["collections"].append(entry)
            continue
        # The build sees only its context, so a local collection travels beside requirements.yml.
        folder = f"local/{number}"
        if source.is_dir():
            _copy_tree(source, root / folder)
            kind = "dir" if _is_collection(source) else "subdirs"
            merged["collections"].append({"name": folder, "type": kind})
        else:
            (root / folder).mkdir(parents=True)
            shutil.copyfile(source, root / folder / source.name)
            merged["collections"].append({"name": f"{folder}/{source.name}", "type": "file"})
        definition["additional_build_files"].append({"src": folder, "dest": f"galaxy/{folder}"})
    staged.write_text(yaml.safe_dump(merged))


def _galaxy_requirements(path: Path) -> dict[str, list[Any]]:
    try:
        content = yaml.safe_load(_read(path)) or {}
    except yaml.YAMLError as error:
        message = f"{path} is not valid YAML: {' '.join(str(error).split())}."
        raise InvalidError("bad_build_file", message, _EXTRAS_HINT) from error
    if isinstance(content, dict) and set(content) <= {"collections", "roles"}:
        lists = {key: content.get(key) or [] for key in ("collections", "roles")}
        if all(isinstance(entries, list) for entries in lists.values()):
            return lists
    message = f"{path} must contain only the lists `collections` and `roles`."
    raise InvalidError("bad_build_file", message, _EXTRAS_HINT)


def _local_source(entry: object, requirements: Path) -> Path | None:
    """Return the folder or archive that a collection entry names, relative to its file."""
    fields = entry if isinstance(entry, dict) else {"name": entry}
    kind, name = fields.get("type"), str(fields.get("source") or fields.get("name"))
    if kind not in (None, "dir", "subdirs", "file"):
        return None
    path = requirements.parent / Path(name).expanduser()
    if path.exists():
        return path
    if kind or name.startswith((".", "/", "~")):
        message = f"{requirements} names the collection {path}, which does not exist."
        raise InvalidError("bad_build_file", message, _EXTRAS_HINT)
    return None


def _is_collection(folder: Path) -> bool:
    return (folder / "galaxy.yml").exists() or (folder / "MANIFEST.json").exists()


def _certificates(bundle: Path, named_by: str) -> list[str]:
    """Certificates only: a PEM file can hold a private key too, and these enter a layer."""
    hint = f"Give {named_by} a PEM file of CA certificates."
    if not (certificates := _CERTIFICATE.findall(_read(bundle, hint))):
        raise InvalidError("bad_build_file", f"{bundle} contains no certificate.", hint)
    return [f"{certificate}\n" for certificate in certificates]


def _trust_in_jobs(bundle: Path, root: Path, definition: dict[str, Any]) -> None:
    """Add CAs to the system's, which mail uses, and to certifi's, which webhooks use."""
    (root / "ca").mkdir()
    for number, certificate in enumerate(_certificates(bundle, "--ca or runner.extra.ca")):
        (root / "ca" / f"{number}.crt").write_text(certificate)
    definition["additional_build_files"].append({"src": "ca", "dest": "ca"})
    folder = "/usr/local/share/ca-certificates/tenure"
    steps = definition["additional_build_steps"]["append_final"]
    before_code = steps.index("COPY _build/code /opt/tenure")
    steps[before_code:before_code] = [
        f"COPY _build/ca {folder}",
        f"RUN chmod -R a+rX {folder} && update-ca-certificates"
        f' && cat {folder}/*.crt >> "$($PYCMD -m certifi)"',
    ]


def _trust_in_build(bundle: Path, root: Path, definition: dict[str, Any]) -> None:
    """Have pip and ansible-galaxy trust a CA bundle, for the length of the build."""
    (root / "ca.pem").write_text("".join(_certificates(bundle, "--pip-cert or PIP_CERT")))
    # ansible-builder gives its scripts folder to every stage, and removes it at the end.
    definition["additional_build_files"].append({"src": "ca.pem", "dest": "scripts"})
    steps = definition["additional_build_steps"]
    steps["prepend_base"].append("ENV PIP_CERT=/output/scripts/ca.pem")
    steps["prepend_builder"].insert(0, "ARG SSL_CERT_FILE=/output/scripts/ca.pem")
    steps["append_final"].insert(0, 'ENV PIP_CERT=""')


def _run_builder(definition: Path, context: Path) -> None:
    command = [sys.executable, "-P", "-m", "ansible_builder", "create", f"--file={definition}"]
    command += [f"--context={context}", f"--output-filename={CONTAINERFILE}"]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        reason = " ".join((result.stderr or result.stdout).split()).rstrip(".")
        raise FailedError(
            "build_failed",
            f"ansible-builder could not write the build context: {reason}.",
            f"Check {find_sources().image_files / DEFINITION}.",
        )
