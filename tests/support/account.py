"""A real account that is not root, with tenure installed from a wheel as a user would have it."""

import hashlib
import os
import pwd
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAME = "tenure-test"
# The Python that runs the tests may live in root's home, where the account cannot read it.
SYSTEM_PYTHON = "/usr/bin/python3"


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    home: Path
    venv: Path
    groups: tuple[int, ...] = ()
    env: dict[str, str] = field(default_factory=dict)

    @property
    def tenure(self):
        return self.venv / "bin" / "tenure"

    @property
    def python(self):
        return self.venv / "bin" / "python"

    def process_options(self, env=None):
        """Return what makes `subprocess` start a process as this account, in a bare environment."""
        path = f"{self.venv}/bin:/usr/local/bin:/usr/bin:/bin"
        bare = {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8"}
        options = {"env": bare | self.env | (env or {}), "cwd": self.home}
        if self.uid != os.geteuid():
            options |= {"user": self.uid, "group": self.gid, "extra_groups": self.groups}
        return options

    def as_account(self, argv, env=None, **options):
        """Run a command as this account, and return it finished, with its output as text."""
        defaults = {"capture_output": True, "text": True, "timeout": 300}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run(argv, **defaults | self.process_options(env) | options)

    def give(self, folder):
        """Make a folder, and all that a test has written into it, the account's own."""
        for path in (folder, *folder.rglob("*")):
            os.chown(path, self.uid, self.gid, follow_symlinks=False)


def run(*argv, **options):
    """Run a set-up command, and return its output or fail with it."""
    options = {"stdin": subprocess.DEVNULL, "umask": 0o022} | options
    result = subprocess.run(argv, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{argv} failed:\n{result.stdout}{result.stderr}"
    return result.stdout.strip()


def build_wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    (wheel,) = Path(folder).glob("*.whl")
    return wheel


def provide_account(venv):
    """Return the caller, or for root an account made for the tests, with a current `venv`."""
    if os.geteuid() == 0:
        if NAME not in {entry.pw_name for entry in pwd.getpwall()}:
            # `*` matches no password, yet unlike a locked account it lets sshd accept a key.
            run("useradd", "--create-home", "--shell=/bin/bash", "--password=*", NAME)
        entry, python = pwd.getpwnam(NAME), SYSTEM_PYTHON
    else:
        entry, python = pwd.getpwuid(os.geteuid()), sys.executable
    _install(python, venv)
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, Path(entry.pw_dir), venv)


def _install(python, venv):
    pip = (venv / "bin" / "pip", "install", "--quiet")
    with tempfile.TemporaryDirectory() as folder:
        wheel = build_wheel(folder)
        when_changed(
            ROOT / "pyproject.toml",
            venv / "dependencies.sha256",
            [(python, "-m", "venv", venv), (*pip, f"{wheel}[demo]")],
        )
        # hatchling's wheels are reproducible: the same code gives the same bytes.
        when_changed(
            wheel, venv / "wheel.sha256", [(*pip, "--force-reinstall", "--no-deps", wheel)]
        )


def when_changed(source, stamp, commands):
    digest = hashlib.sha256(source.read_bytes()).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        for command in commands:
            run(*command)
        stamp.write_text(digest)
