"""Fixtures for the tests that need real engines and a real account.

What is slow to make is kept between runs, and refreshed under a lock when the code changes.
"""

import dataclasses
import grp
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from filelock import FileLock

from tenure.errors import InvalidError
from tenure.launcher.engine import find_engine
from tenure.launcher.image import LOCAL_BASE
from tests.support.account import SYSTEM_PYTHON, Account, provide_account, run

IS_ROOT = os.geteuid() == 0
CACHE = (Path("/var/cache") if IS_ROOT else Path.home() / ".cache") / "tenure-tests"

# One tag for each state of the code, so that a rebuild never changes a running test's image.
_REPOSITORY = "localhost/tenure-test"
_KEPT_IMAGES = 12
_DESCRIBE_SOURCES = """
from tenure.sources import IMAGE_FILES, code_hash, find_sources
# The hash leaves out the command line, which the image has too.
print([file.read_text() for file in sorted(find_sources().package.rglob("*.py"))])
print(code_hash(), [(find_sources().image_files / name).read_text() for name in IMAGE_FILES])
"""
_BUILD = """
import sys
from tenure.launcher.engine import find_engine
from tenure.launcher.image import build_image
build_image(find_engine("podman"), sys.argv[1], base=sys.argv[2] or None, progress=print)
"""


@dataclasses.dataclass(frozen=True)
class Setup:
    """An account, an engine that it can use, and an image there that matches its tenure."""

    account: Account
    engine: str
    image: str


def need(condition, what):
    """Skip a test that needs something this machine lacks. In CI, fail it."""
    if not condition:
        stop = pytest.fail if os.environ.get("TENURE_TEST_NO_SKIPS") else pytest.skip
        stop(f"this machine lacks {what}")


def locked(name):
    run("mkdir", "-p", CACHE)
    return FileLock(CACHE / f"{name}.lock")


def local_base(podman):
    """Return the base that `make engine` made, if any, so that no build asks a registry."""
    return LOCAL_BASE if podman.inspect(LOCAL_BASE) else None


@pytest.fixture(scope="session")
def podman():
    engine = _working_engine("podman")
    need(engine, "podman (run `make engine`)")
    return engine


@pytest.fixture(scope="session")
def image(podman):
    """The name of an image of the checkout's code, in the caller's podman."""
    return _image_of(sys.executable, podman)


@pytest.fixture(scope="session")
def account():
    if IS_ROOT:
        check = [SYSTEM_PYTHON, "-c", "import ensurepip, tomllib"]
        usable = shutil.which(SYSTEM_PYTHON) and subprocess.run(check).returncode == 0
        need(usable, "a system Python 3.11 with venv (python3-venv)")
    with locked("account"):
        return provide_account(CACHE / "venv")


@pytest.fixture
def account_folder(account):
    """Like tmp_path, which only its maker can enter, but the account's own."""
    with tempfile.TemporaryDirectory(prefix="tenure-test-") as folder:
        account.give(Path(folder))
        yield Path(folder)


@pytest.fixture(scope="session")
def wheel_image(podman, account):
    """The name of an image that the account's installed tenure built, in the caller's podman."""
    with locked("account"):
        return _image_of(account.python, podman)


@pytest.fixture(scope="session")
def root_podman(account, wheel_image):
    need(IS_ROOT, "root")
    root = dataclasses.replace(account, name="root", uid=0, gid=0, home=Path.home())
    path = f"{account.venv}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    return Setup(dataclasses.replace(root, env={"PATH": path}), "podman", wheel_image)


@pytest.fixture(scope="session")
def rootless_podman(account, wheel_image):
    return _loaded(Setup(account, "podman", wheel_image))


@pytest.fixture
def docker(account, wheel_image):
    """The machine's Docker daemon, else one that lives as long as the test."""
    need(shutil.which("docker"), "Docker")
    # Held throughout, because the machine can run only one private daemon at a time.
    with locked("dockerd"):
        host = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
        listening = not host.startswith("unix://") or Path(host.removeprefix("unix://")).exists()
        running = listening and _working_engine("docker")
        with nullcontext(host) if running else _private_dockerd() as host:
            # The group is as good as root, so only the test's processes get it, not the account.
            groups = (grp.getgrnam("docker").gr_gid,) if IS_ROOT else ()
            user = dataclasses.replace(account, groups=groups, env={"DOCKER_HOST": host})
            yield _loaded(Setup(user, "docker", wheel_image))


@pytest.fixture(params=["root_podman", "rootless_podman", "docker"])
def engine_setup(request):
    """Runs a test once on each of the three."""
    return request.getfixturevalue(request.param)


def _working_engine(name):
    try:
        return find_engine(name)
    except InvalidError:
        return None


def _image_of(python, podman):
    """Have the tenure that `python` imports build its image, unless that is already there."""
    sources = run(python, "-P", "-c", _DESCRIBE_SOURCES)
    tag = f"{_REPOSITORY}:{hashlib.sha256(sources.encode()).hexdigest()[:12]}"
    with locked("image"):
        if not podman.inspect(tag, refresh=True):
            run(python, "-P", "-c", _BUILD, tag, local_base(podman) or "")
            _drop_old_images("podman")
    return tag


def _loaded(setup):
    """Copy the image from the caller's podman to the set-up's engine."""
    account, engine = setup.account, setup.engine
    with locked(f"load-{engine}"):
        if account.as_account([engine, "image", "inspect", setup.image]).returncode:
            with subprocess.Popen(["podman", "save", setup.image], stdout=subprocess.PIPE) as save:
                run(engine, "load", stdin=save.stdout, **account.process_options())
            _drop_old_images(engine, **account.process_options())
    return setup


def _drop_old_images(engine, **options):
    listing = ("images", "--format={{.Repository}}:{{.Tag}}", _REPOSITORY)
    newest_first = run(engine, *listing, **options).split()
    ours = [tag for tag in newest_first if tag.startswith(f"{_REPOSITORY}:")]
    if old := ours[_KEPT_IMAGES:]:
        # One that a container still uses is refused, and goes next time.
        subprocess.run([engine, "rmi", *old], capture_output=True, **options)


@contextmanager
def _private_dockerd():
    need(IS_ROOT and shutil.which("dockerd"), "a Docker daemon, or root and dockerd to start one")
    data, log = CACHE / "docker", CACHE / "dockerd.log"
    # Beside the data folder, which dockerd closes to other accounts.
    host = f"unix://{CACHE}/docker.sock"
    # With no bridge and no firewall rules it leaves the machine's network alone.
    command = ["dockerd", "--data-root", data, "--iptables=false", "--bridge=none", "-H", host]
    with log.open("w") as output:
        daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while subprocess.run(["docker", "-H", host, "version"], capture_output=True).returncode:
            assert daemon.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield host
    finally:
        daemon.terminate()
        daemon.wait()
