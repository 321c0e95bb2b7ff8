"""Check logged requests against Proxmox's own API schema.

PVE_API_SCHEMA names the schema: a folder that holds api-schema-*.json, or files joined like PATH.
Each file is the array in pve-docs' api-viewer/apidata.js. The rules come from those files, and
fakepve's validator applies them.
"""

import functools
import json
import os
import re
from pathlib import Path

from fakepve import schema as validator

UNAVAILABLE = "PVE_API_SCHEMA does not name Proxmox's API schema"


def available():
    return bool(os.environ.get("PVE_API_SCHEMA"))


def violations(requests):
    """One line for each way in which a request breaks one of the schemas."""
    if not available():
        raise RuntimeError(UNAVAILABLE)
    schemas = _load(os.environ["PVE_API_SCHEMA"])
    found = (
        f"{name}: {request.method} {request.path}: {problem}"
        for request in requests
        for name, schema in schemas.items()
        for problem in _problems(schema, request)
    )
    return list(dict.fromkeys(found))


@functools.cache
def _load(setting):
    files = []
    for path in map(Path, setting.split(os.pathsep)):
        files += sorted(path.glob("api-schema-*.json")) if path.is_dir() else [path]
    if not files:
        raise FileNotFoundError(f"no api-schema-*.json in {setting}")
    trees = {file.stem: json.loads(file.read_bytes(), object_hook=_adapted) for file in files}
    return {name: validator.Schema(dict(_endpoints(tree))) for name, tree in trees.items()}


def _adapted(node):
    """Respell the rules that the validator would skip in silence."""
    # Python cannot compile Perl's flag groups.
    if isinstance(node.get("pattern"), str):
        node["pattern"] = re.sub(r"\(\?\^u?([a-z]*):", r"(?\1:", node["pattern"])
    # Some property strings are only named, but their synopsis still lists the sub-keys.
    name, synopsis = node.get("format"), node.get("typetext")
    if isinstance(name, str) and isinstance(synopsis, str) and not validator.registered(name):
        keys = re.findall(r"(?:^|[\[,])([\w-]+)=(\]?)", synopsis)
        if keys:
            node["format"] = {key: {"optional": 1, "default_key": bool(bare)} for key, bare in keys}
    return node


def _endpoints(nodes):
    for node in nodes:
        yield node["path"], node.get("info", {})
        yield from _endpoints(node.get("children", []))


def _problems(schema, request):
    # Proxmox forgives these, which is how a dropped segment comes to destroy a VM.
    if {"", ".", ".."} & set(request.path.split("/")[1:]):
        return ["the path has an empty or dot segment"]
    # Proxmox takes the rest of the path as an IP set's entry, so that it can be a subnet.
    match = schema.match(re.sub(r"(/firewall/ipset/[^/]+/[^/]+)/\d+$", r"\1", request.path))
    if match is None:
        return ["no such path"]
    if request.method not in match.methods:
        return ["no such method"]
    parameters = match.methods[request.method].get("parameters", {})
    declared = parameters.get("properties", {})
    values = request.params | {k: v for k, v in match.params.items() if k in declared}
    errors = validator.validate(parameters, values)[1]
    for name, value in values.items():
        if declared.get(name, {}).get("type") == "boolean" and value not in ("0", "1", 0, 1):
            errors[name] = f"a boolean is 1 or 0, not {value!r}"
    if match.template.endswith("/config"):
        for key in re.findall(r"[^\s,;]+", str(values.get("delete", ""))):
            if key not in declared and re.sub(r"\d+$", "[n]", key) not in declared:
                errors["delete"] = f"unknown option {key!r}"
    return [f"{name}: {' '.join(text.split())}" for name, text in errors.items()]
