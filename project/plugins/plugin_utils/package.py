"""Says how to install the Python package that the plugins need. It must not import that package.

tenure is on no package index, so the command names the files that this collection came from.
"""

from __future__ import annotations

import json
import shlex
import sys
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote, urlsplit

VERSION = "0.2.0"

_COLLECTION = Path(__file__).resolve().parents[2]


def package_problem(import_error: ImportError | None) -> str | None:
    """One line for the user, unless the plugin's imports worked and found the right version."""
    if import_error:
        found = str(import_error)
    elif (version := import_module("tenure").__version__) != VERSION:
        found = f"it has version {version}"
    else:
        return None
    source = _source()
    command = shlex.join([sys.executable, "-m", "pip", "install", source or _wheel_name()])
    how = "Run" if source else "Get the wheel of that release, and run"
    return f"tenure.pve needs tenure {VERSION} in Ansible's Python ({found}). {how}: {command}"


def _wheel_name() -> str:
    return f"./tenure-{VERSION}-py3-none-any.whl"


def _source() -> str | None:
    """What pip can install this version from: a checkout, or the origin of an installed wheel."""
    if _COLLECTION.name == "project" and (_COLLECTION.parent / "pyproject.toml").is_file():
        return str(_COLLECTION.parent)
    record = _COLLECTION.parent.parent.parent / f"tenure-{VERSION}.dist-info" / "direct_url.json"
    if not record.is_file():
        return None
    origin = json.loads(record.read_text(encoding="utf-8"))
    url = urlsplit(origin["url"])
    if url.scheme == "file" and not Path(unquote(url.path)).exists():
        return None
    if repository := origin.get("vcs_info"):
        return f"{repository['vcs']}+{origin['url']}@{repository['commit_id']}"
    return unquote(url.path) if url.scheme == "file" else str(origin["url"])
