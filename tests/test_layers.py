"""Imports point one way, as docs/architecture.md lists the packages."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "runner" / "tenure"


def imports_of(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


def test_no_package_imports_one_above_it_or_ansible():
    layout = (ROOT / "docs" / "architecture.md").read_text().partition("| `runner/tenure/` |")[2]
    rows = re.findall(r"^\| (`.*?`) \|", layout.partition("\n\n")[0], re.MULTILINE)
    order = [name for row in rows for name in re.findall(r"\w+", row)]
    assert set(order) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    for index, package in enumerate(order):
        forbidden = ("ansible.", *(f"tenure.{higher}." for higher in order[:index]))
        assert [name for name in imports_of(PACKAGE / package) if name.startswith(forbidden)] == []
