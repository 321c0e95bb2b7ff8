import json
import shutil
import sys
import uuid
from pathlib import Path

import pytest

from tenure.errors import FailedError, InvalidError
from tenure.launcher import buildcontext
from tenure.launcher.engine import Podman
from tenure.launcher.image import LOCAL_BASE, build_image
from tenure.sources import IMAGE_FILES, Sources, code_hash, find_sources
from tests.support.account import run
from tests.support.machine import local_base

IMPORTS = "import ansible.cli.playbook, alembic, apprise, urllib3, psycopg, tenure.sources"


def run_in(podman, image, *argv):
    options = ["--rm", "--network=host", *podman.run_options()]
    return run("podman", "run", *options, image, *argv)


def layers(image):
    return json.loads(run("podman", "image", "inspect", image))[0]["RootFS"]["Layers"]


@pytest.fixture
def build(podman, image):
    """Build under a tag of the test's own, on the layers of the current image."""
    tag = f"localhost/tenure-scratch:{uuid.uuid4().hex}"

    def build(**options):
        build_image(podman, tag, base=local_base(podman), progress=print, **options)
        return tag

    yield build
    run("podman", "rmi", "--ignore", tag)


def test_the_code_hash_is_the_same_inside_outside_and_on_the_label(podman, image):
    script = "from tenure.sources import *; print(code_hash(), in_image())"

    assert run_in(podman, image, "python3", "-c", script) == f"{code_hash()} True"
    assert podman.inspect(image).code_hash == code_hash()


def test_the_image_compiles_nothing_at_start_and_holds_only_what_jobs_need(podman, image):
    trace = run_in(podman, image, "sh", "-c", f"python3 -v -c '{IMPORTS}' 2>&1").splitlines()
    unwanted = ("tenure_demo", "tenure.portal", "starlette", "docker", "ansible_builder", "fakepve")
    script = f"from importlib.util import find_spec; print(*filter(find_spec, {unwanted}))"

    loaded = [line for line in trace if line.startswith("# code object from")]
    assert loaded
    assert [line for line in loaded if not line.endswith(".pyc'")] == []
    assert run_in(podman, image, "python3", "-c", script) == ""


def test_awx_can_run_a_job_under_any_uid(image, tmp_path):
    (tmp_path / "in/project").mkdir(parents=True)
    (tmp_path / "in/project/play.yml").write_text("""
- hosts: localhost
  gather_facts: false
  tasks:
    - ansible.builtin.shell: ssh -G 127.0.0.1 && ansible-galaxy collection list | grep tenure.pve
""")
    runner = Path(sys.executable).with_name("ansible-runner")
    # Kubernetes does not add the uid to /etc/passwd, as podman would.
    container = f"podman run --rm -i --network=host --user=54321:0 --passwd=false {image}"
    stages = [
        f"{runner} transmit in -p play.yml",
        f"{container} ansible-runner worker --private-data-dir=/runner",
        f"{runner} process out --ident 7",
    ]
    output = run("sh", "-c", " | ".join(stages), cwd=tmp_path)

    assert "changed=1" in output
    assert "failed=0" in output


def test_a_change_to_the_code_rebuilds_only_the_last_layers(
    podman, image, build, tmp_path, monkeypatch
):
    sources, edited = find_sources(), Sources.of_checkout(tmp_path)
    shutil.copytree(sources.package, edited.package)
    shutil.copytree(sources.collection, edited.collection)
    for name in IMAGE_FILES:
        shutil.copy(sources.image_files / name, tmp_path)
    (edited.package / "added.py").write_text("ADDED = True\n")
    (edited.collection / "playbooks").mkdir(exist_ok=True)
    (edited.collection / "playbooks/added.yml").write_text("- hosts: localhost\n")
    monkeypatch.setattr(buildcontext, "find_sources", lambda: edited)

    rebuilt = build()

    assert podman.inspect(rebuilt).code_hash == code_hash(edited) != code_hash()
    # The copy, its compilation, and ansible-builder's closing clean-up.
    assert layers(rebuilt)[:-3] == layers(image)[:-3]
    assert layers(rebuilt)[-3] != layers(image)[-3]
    run_in(podman, rebuilt, "ansible-playbook", "--syntax-check", "tenure.pve.added")


def test_a_sites_local_collection_and_its_python_needs_reach_the_image(podman, build, tmp_path):
    collection = tmp_path / "ours"
    collection.mkdir()
    (collection / "galaxy.yml").write_text(
        "{namespace: site, name: extra, version: 1.2.3, readme: README.md, authors: [site]}"
    )
    (collection / "requirements.txt").write_text("six==1.16.0\n")
    (tmp_path / "galaxy.yml").write_text("collections: [{name: ours, type: dir}]")

    extended = build(extra_galaxy=tmp_path / "galaxy.yml")

    listing = run_in(podman, extended, "ansible-galaxy", "collection", "list")
    assert "site.extra 1.2.3" in listing
    assert (
        run_in(podman, extended, "python3", "-c", "import six; print(six.__version__)") == "1.16.0"
    )


def scripted_podman(tmp_path, *, has, build_output=""):
    """A podman that has one image, can pull none, and fails every build."""
    script = tmp_path / "podman"
    script.write_text(f"""#!/bin/sh
case "$*" in
  "image inspect -- {has}") echo '[{{"Id": "1"}}]'; exit;;
  image*) echo 'Error: image not known' >&2;;
  pull*) echo 'Error: no route to the registry';;
  build*) echo '{build_output}'; echo 'Error: building at STEP "RUN": exit status 1';;
esac
exit 125
""")
    script.chmod(0o755)
    return Podman(str(script))


def test_a_base_that_was_named_is_never_replaced_by_the_local_one(tmp_path):
    engine = scripted_podman(tmp_path, has=LOCAL_BASE)

    with pytest.raises(InvalidError, match="localhost/other is not here and cannot be pulled"):
        build_image(engine, base="localhost/other", progress=print)


@pytest.mark.parametrize(
    ("output", "error", "complaint"),
    [
        ("[SSL: CERTIFICATE_VERIFY_FAILED]", InvalidError, "--pip-cert"),
        ("E: Unable to locate package rsinc", FailedError, "Unable to locate package rsinc"),
    ],
)
def test_a_failed_build_names_its_cause(tmp_path, output, error, complaint):
    engine, lines = scripted_podman(tmp_path, has=LOCAL_BASE, build_output=output), []

    with pytest.raises(error, match=complaint):
        build_image(engine, progress=lines.append)
    assert f"Building localhost/tenure-ee from {LOCAL_BASE} with podman" in lines


def test_mail_and_webhooks_trust_the_sites_ca(podman, image, build, cluster):
    host, port = cluster.url.removeprefix("https://").rstrip("/").split(":")
    script = f"""
import certifi, socket, ssl
for bundle in (None, certifi.where()):
    with socket.create_connection(("{host}", {port})) as connection:
        try:
            context = ssl.create_default_context(cafile=bundle)
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            context.wrap_socket(connection, server_hostname="{host}").close()
            print("trusted")
        except ssl.SSLCertVerificationError:
            print("unknown")
"""
    with_ca = build(
        extra_ca=cluster.ca_file, platform=f"linux/{podman.inspect(image).architecture}"
    )

    assert run_in(podman, image, "python3", "-c", script).split() == ["unknown"] * 2
    assert run_in(podman, with_ca, "python3", "-c", script).split() == ["trusted"] * 2


def test_a_base_of_another_platform_is_never_used(podman, image, monkeypatch):
    commands = []
    monkeypatch.setattr(
        "tenure.launcher.image._run", lambda _, words, __: commands.append(words) or ["offline"]
    )

    with pytest.raises(InvalidError, match="for linux/s390x is not here"):
        build_image(podman, base=image, platform="linux/s390x", progress=print)

    assert commands == [["pull", "--platform=linux/s390x", image]]
