"""Writes the collection's documentation modules and its requirements.txt: `make docs`.

The names, types, choices and defaults come from the models. The words are in collection_docs.yml.
"""

import tomllib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml
from pydantic import BaseModel

from tenure.lifecycle.result import VmInfo
from tenure.model.action_arguments import JOB_OPTIONS, OPERATION_OF_STATE, InfoArguments
from tenure.model.job_request import JobRequest
from tenure.model.request import VmRequest

ROOT = Path(__file__).resolve().parents[1]
WORDS = Path(__file__).with_suffix(".yml")

_NAMES = {bool: "bool", int: "int", float: "float", Path: "path", datetime: "str", dict: "dict"}
# Ansible has these itself, and only the `tenure` command on a host needs the others.
_NOT_FOR_PLUGINS = ("ansible-", "docker")


@dataclass(frozen=True)
class Fields:
    """Documents the fields of one model."""

    model: type[BaseModel]
    words: dict[str, Any]
    is_input: bool = True

    def __call__(self, *names: str) -> dict[str, Any]:
        return {name: self._field(name) for name in names or self.model.model_fields}

    def _field(self, name: str) -> dict[str, Any]:
        if name not in self.words:
            raise SystemExit(f"Describe {self.model.__name__}.{name} in {WORDS}.")
        field, words = self.model.model_fields[name], self.words[name]
        entry = {"description": words} if isinstance(words, str) else dict(words)
        # The words may widen a type: a size is a number in the model, and `2G` in a playbook.
        entry = entry | _typed(field.annotation) | entry
        if not self.is_input:
            entry.pop("choices", None)
            entry.setdefault("returned", "always")
        elif isinstance(field.default, bool):
            entry["default"] = field.default
        return entry


def _typed(annotation: Any) -> dict[str, Any]:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _typed(parts[0])
    if origin in (Union, UnionType):
        return _typed([part for part in parts if part is not NoneType][-1])
    if origin is Literal:
        return {"type": "str", "choices": list(parts)}
    if origin in (tuple, list):
        return {"type": "list", "elements": _typed(parts[0])["type"]}
    if origin is None and issubclass(annotation, BaseModel):
        return {"type": "dict"}
    return {"type": _NAMES.get(origin or annotation, "str")}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _module(name: str, page: dict[str, Any], options: dict[str, Any], returned: Any) -> str:
    def text(data: Any) -> str:
        return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=76)

    return (
        f'"""The documentation of the action `tenure.pve.{name}`. `make docs` writes it."""\n\n'
        f'DOCUMENTATION = r"""\n{text({"module": name, **page["page"], "options": options})}"""\n\n'
        f'EXAMPLES = r"""\n{page["examples"]}"""\n\n'
        f'RETURN = r"""\n{text(returned)}"""\n'
    )


def _requirements() -> str:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    libraries = [line for line in project["dependencies"] if not line.startswith(_NOT_FOR_PLUGINS)]
    return (
        "# The libraries of the Python package tenure, written by `make docs`.\n"
        "# The package itself is on no index: install its wheel, as README.md says.\n"
    ) + "".join(f"{line}\n" for line in libraries)


def generated() -> dict[Path, str]:
    words = yaml.safe_load(WORDS.read_text())
    vm, info = words["vm"], words["vm_info"]
    request = Fields(VmRequest, words["request"])()
    options = vm["options"] | Fields(JobRequest, words["job"])(*JOB_OPTIONS)
    options["state"]["choices"] = list(OPERATION_OF_STATE)
    options["vms"]["suboptions"] = request
    options |= {name: entry | {"version_added": "0.2.0"} for name, entry in request.items()}
    returned = words["returned"]
    returned["vms"]["contains"] = Fields(VmInfo, words["result"], is_input=False)()
    modules = ROOT / "project/plugins/modules"
    return {
        modules / "vm.py": _module("vm", vm, options, vm["returned"] | returned),
        modules / "vm_info.py": _module(
            "vm_info", info, Fields(InfoArguments, info["options"])(), returned
        ),
        ROOT / "project/requirements.txt": _requirements(),
    }


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
