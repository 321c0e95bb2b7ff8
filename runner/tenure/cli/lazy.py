"""The one place where the command line imports late, so that `--help` and completion are quick.

A command's module imports only Typer and its options. It reaches the rest as `lazy.NAME`, which
imports that module at its first use.
"""

# ruff: noqa: F401 - the imports under TYPE_CHECKING are what this module offers
# mypy: implicit-reexport

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

_MODULES = {
    "api": "tenure.api",
    "adoptions": "tenure.model.adoptions",
    "awx_export": "tenure.awx.export",
    "batch": "tenure.model.batch",
    "changes": "tenure.cli.changes",
    "doctor": "tenure.setup.doctor",
    "endpoint": "tenure.provision.endpoint",
    "engine": "tenure.launcher.engine",
    "exercise": "tenure.setup.exercise",
    "files": "tenure.files",
    "gate": "tenure.cli.gate.gate",
    "gate_keys": "tenure.cli.gate.keys",
    "hostkeys": "tenure.provision.hostkeys",
    "image_build": "tenure.cli.image_build",
    "init": "tenure.setup.init",
    "isolation": "tenure.launcher.isolation",
    "play": "tenure.launcher.play",
    "raw_terminal": "tenure.cli.raw_terminal",
    "render": "tenure.cli.render",
    "results": "tenure.cli.results",
    "report_metrics": "tenure.report.metrics",
    "report_page": "tenure.report.page",
    "report_tables": "tenure.report.tables",
    "request": "tenure.model.request",
    "schema": "tenure.model.schema",
    "serving": "tenure.cli.serving",
    "session": "tenure.cli.session",
    "site": "tenure.model.site",
    "sitefile": "tenure.model.sitefile",
    "sources": "tenure.sources",
    "ssh_access": "tenure.provision.ssh_access",
    "sshkeys": "tenure.model.sshkeys",
    "terminal": "tenure.cli.terminal",
    "textfile": "tenure.model.textfile",
    "units": "tenure.model.units",
    "usage_tables": "tenure.report.usage_tables",
}

if TYPE_CHECKING:
    # The same list, for mypy and import-linter.
    from tenure import api, files, sources
    from tenure.awx import export as awx_export
    from tenure.cli import (
        changes,
        image_build,
        raw_terminal,
        render,
        results,
        serving,
        session,
        terminal,
    )
    from tenure.cli.gate import gate
    from tenure.cli.gate import keys as gate_keys
    from tenure.launcher import engine, isolation, play
    from tenure.model import (
        adoptions,
        batch,
        request,
        schema,
        site,
        sitefile,
        sshkeys,
        textfile,
        units,
    )
    from tenure.provision import endpoint, hostkeys, ssh_access
    from tenure.report import metrics as report_metrics
    from tenure.report import page as report_page
    from tenure.report import tables as report_tables
    from tenure.report import usage_tables
    from tenure.setup import doctor, exercise, init
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in _MODULES:
            raise AttributeError(name)
        return import_module(_MODULES[name])
