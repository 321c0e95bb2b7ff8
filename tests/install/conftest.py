"""Ansibles that somebody has installed for themselves. Each is kept between runs."""

import sys
from pathlib import Path

import pytest

from tests.support.account import ROOT, build_wheel, when_changed
from tests.support.machine import CACHE, locked

TOOLS = Path(__file__).with_name("tools.txt")


def with_tools(name):
    venv = CACHE / name
    install = (venv / "bin/pip", "install", "--quiet", "--no-compile", "--requirement", TOOLS)
    commands = [(sys.executable, "-m", "venv", "--clear", venv), install]
    when_changed(TOOLS, venv / "tools.sha256", commands)
    return venv


@pytest.fixture(scope="session")
def ansible_without_tenure():
    """The folder of its commands."""
    with locked("ansible-alone"):
        return with_tools("ansible-alone") / "bin"


@pytest.fixture(scope="session")
def ansible_with_tenure(tmp_path_factory):
    """The folder of its commands. The wheel is added to it as the manual says."""
    with locked("ansible-with-tenure"):
        venv, wheel = (
            with_tools("ansible-with-tenure"),
            build_wheel(tmp_path_factory.mktemp("dist")),
        )
        pip = (venv / "bin/pip", "install", "--quiet", "--no-compile")
        when_changed(ROOT / "pyproject.toml", venv / "dependencies.sha256", [(*pip, wheel)])
        again = (*pip, "--force-reinstall", "--no-deps", wheel)
        when_changed(wheel, venv / "wheel.sha256", [again])
        return venv / "bin"
