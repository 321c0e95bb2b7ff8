"""Writes docs/errors.md: `make docs`.

The codes and their statuses are read from the source. The meanings are in error_docs.yml.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

import yaml

from tenure.errors import EXIT_CODES, FailedError, InvalidError, RefusedError, Status

ROOT = Path(__file__).resolve().parents[1]
WORDS = Path(__file__).with_suffix(".yml")
PAGE = ROOT / "docs/errors.md"

Node = TypeVar("Node", bound=ast.AST)

_BASES = {kind.__name__: kind.status for kind in (FailedError, InvalidError, RefusedError)}


def sources() -> dict[str, str]:
    files = [*ROOT.glob("runner/**/*.py"), *ROOT.glob("project/plugins/**/*.py")]
    return {str(path.relative_to(ROOT)): path.read_text() for path in files}


def codes(texts: dict[str, str]) -> dict[str, set[Status]]:
    """Find each code with its statuses. A code that cannot be read from the text is an error."""
    modules = {path: ast.parse(text) for path, text in texts.items()}
    classes = [node for module in modules.values() for node in _all(module, ast.ClassDef)]
    statuses, take_a_code = _error_classes(classes)
    found = defaultdict(set)
    for path, module in modules.items():
        for call, status in _calls_with_a_code(module, statuses, take_a_code):
            given = [*call.args, *(word.value for word in call.keywords if word.arg == "code")]
            # With none, the call is `FailedError(**other.as_json())`.
            for code in _values(given[0], module) if given else ():
                if isinstance(code, ast.Constant):
                    found[code.value].add(status)
                elif not (isinstance(code, ast.Attribute) and code.attr == "code"):
                    raise SystemExit(f"{path}:{call.lineno}: write the error's code as a literal.")
    return found


def _error_classes(classes: list[ast.ClassDef]) -> tuple[dict[str, Status], set[str]]:
    """Return the status of each error class, and those whose first argument is the code."""
    statuses, take_a_code = dict(_BASES), set(_BASES)
    while new := [kind for kind in classes if _base(kind, statuses) and kind.name not in statuses]:
        for kind in new:
            base = _base(kind, statuses)
            statuses[kind.name] = statuses[base]
            init = next((f for f in _all(kind, ast.FunctionDef) if f.name == "__init__"), None)
            if [a.arg for a in init.args.args[1:2]] == ["code"] if init else base in take_a_code:
                take_a_code.add(kind.name)
    return statuses, take_a_code


def _calls_with_a_code(
    module: ast.Module, statuses: dict[str, Status], take_a_code: set[str]
) -> Iterator[tuple[ast.Call, Status]]:
    for call in _all(module, ast.Call):
        for name in take_a_code.intersection(map(_name, _values(call.func, module))):
            yield call, statuses[name]
    for kind in _all(module, ast.ClassDef):
        if _base(kind, take_a_code) and kind.name not in take_a_code:
            for call in _all(kind, ast.Call):
                if ast.unparse(call.func) == "super().__init__":
                    yield call, statuses[kind.name]


def _values(node: ast.expr, module: ast.Module) -> list[ast.expr]:
    """What an expression can stand for: both sides of an `if`, or what its name is set to."""
    match node:
        case ast.IfExp():
            parts = [node.body, node.orelse]
        case ast.Dict():
            parts = node.values
        case ast.Subscript():
            parts = [node.value]
        case ast.Name() if node.id not in _parameters(module, node.lineno):
            assignments = _all(module, ast.Assign)
            parts = [one.value for one in assignments if _name(one.targets[0]) == node.id]
        case _:
            parts = []
    return [value for part in parts for value in _values(part, module)] or [node]


def _parameters(module: ast.Module, line: int) -> set[str]:
    around = (f for f in _all(module, ast.FunctionDef) if f.lineno <= line <= (f.end_lineno or 0))
    return {parameter.arg for function in around for parameter in _all(function.args, ast.arg)}


def _base(kind: ast.ClassDef, among: Iterable[str]) -> str:
    return next((name for name in map(_name, kind.bases) if name in among), "")


def _name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


@cache
def _all(tree: ast.AST, kind: type[Node]) -> list[Node]:
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def page(found: dict[str, set[Status]]) -> str:
    words = yaml.safe_load(WORDS.read_text())
    described = Counter(code for meanings in words["sections"].values() for code in meanings)
    if wrong := [code for code in {*found, *described} if described[code] != (code in found)]:
        raise SystemExit(f"{WORDS} must describe each code once, and no other: {sorted(wrong)}.")
    lines = [words["introduction"]]
    for title, meanings in words["sections"].items():
        lines += [f"## {title}", "", "| code | status (exit code) | meaning |", "|---|---|---|"]
        for code, meaning in sorted(meanings.items()):
            ends = (
                f"{name} ({number})" for name, number in EXIT_CODES.items() if name in found[code]
            )
            lines.append(f"| `{code}` | {', '.join(ends)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(codes(sources())))
