"""The commands, files and links that the manual shows."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from tenure.cli import commands
from tenure.model.sitefile import load_site
from tenure.model.yamlfile import parse_yaml
from tests.support.lab import TENURE

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need a node's shell, a guest that answers SSH, a registry or a sheet that someone filled in.
# Here they are only parsed; their own tests run them.
NEEDS_MORE = re.compile(
    r"tenure (init|ee|demo|doctor|ssh|console|play|gate|--install|adopt --csv)|--wait|--provision"
    r"|^(ssh|make|pipx|git|cd|podman|ansible-navigator) |awxkit"
)


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)


def lines(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", " ")
    return [line.strip() for line in text.splitlines() if not line.strip().startswith("#")]


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each_page(PAGES)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            # As in GitHub's anchors, punctuation is left out.
            plain = (re.sub(r"[^\w -]", "", heading.lower()) for heading in headings)
            assert anchor in [heading.replace(" ", "-") for heading in plain]


@each_page(PAGES)
def test_every_command_and_option_exists(page):
    for line in lines(page):
        if match := re.match(r"(?:tenure|ssh (?:-t )?tenure@host) (?!help)([^<>]*)", line):
            command, words = commands.application([]), shlex.split(match[1], comments=True)
            while words and isinstance(command, typer.core.TyperGroup) and words[0][0] != "-":
                command = command.commands[words.pop(0)]
            command.make_parser(command.context_class(command)).parse_args(words)


@each_page([page for page in PAGES if not all(map(NEEDS_MORE.search, lines(page)))])
@pytest.mark.slow
def test_the_commands_run_in_the_order_shown(lab, page):
    lab.set_site(sizes={"medium": {"cores": 2, "memory": "4G"}})
    lab.cluster.add_vm(104, "legacy")
    for text in blocks(page, "yaml"):
        if (name := re.match(r"# (\S+\.yml)\n", text)) and name[1] != "tenure.yml":
            (lab.folder / name[1]).write_text(text)
    environment = {"PATH": f"{TENURE.parent}:/usr/bin:/bin", "HOME": str(lab.folder)}
    for line in lines(page):
        if not NEEDS_MORE.search(line):
            # A page shows a person at a terminal, who would answer yes.
            unasked = re.sub(r"^(tenure (?:delete|configure|sync-keys) )", r"\1--yes ", line)
            result = lab.process("-c", unasked, program="bash", env=environment)
            expected = re.search(r"# exits (\d)", line)
            assert result.status == (int(expected[1]) if expected else 0), (line, result.stderr)


def test_the_site_file_and_each_part_of_one_is_valid(lab):
    (whole,) = blocks(ROOT / "docs" / "site-file.md", "yaml")
    (lab.folder / "shown.yml").write_text(whole)
    assert load_site(lab.folder / "shown.yml", {}).site.images.keys() >= {"debian-13", "alpine"}
    # That page's files are Ansible's own.
    pages = [page for page in PAGES if page.name != "ansible.md"]
    parts = [parse_yaml(text, page.name).data for page in pages for text in blocks(page, "yaml")]
    for part in parts:
        if not part.keys() & {"vms", "plugin", "proxmox"}:
            lab.set_site(**part)
    assert lab.file.site.provision
    assert lab.file.site.runner.mounts
