"""The links, commands and files that the manual shows. test_tasks.py follows its task pages."""

import re
import shlex

import pytest
import typer

from tenure.cli import commands
from tenure.cli.gate import allowed
from tenure.model.sitefile import load_site
from tenure.model.yamlfile import parse_yaml
from tests.examples.pages import (
    DOCS,
    MANUAL,
    ROOT,
    THROUGH_THE_GATE,
    Reader,
    blocks,
    prose,
    shell_lines,
    with_real_keys,
)
from tests.support.lab import public_key

FOLDERS = ("benchmarks", "jobs", "project", "runner", "scripts", "tests", ".ci", ".github")
SOURCES = [
    path
    for folder in FOLDERS
    for path in sorted((ROOT / folder).rglob("*"))
    if path.is_file() and {"__pycache__", "node_modules"}.isdisjoint(path.parts)
]
PAGES = [*MANUAL, *(path for path in SOURCES if path.suffix == ".md")]


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def links(page):
    """The file and the anchor of each relative link or picture."""
    for target in re.findall(r'(?:\]\(|src=")([^)"]+)', prose(page)):
        if not target.startswith("https:"):
            file, _, anchor = target.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    """As GitHub makes them: in lower case, and without punctuation."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page(PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), (target, anchor)


def test_every_page_that_a_file_names_exists():
    missing = [
        (path, named)
        for path in (*SOURCES, ROOT / "Makefile", ROOT / "pyproject.toml")
        for named in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", path.read_text(errors="replace"))
        if not (ROOT / named).exists()
    ]
    assert missing == []


def test_the_table_of_contents_has_every_page():
    contents = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {target for target, _ in links(contents)} == {contents}


def shown_commands(page):
    """Each command in a shell block, or in backticks, and whether it is sent to the gate."""
    lines = [line for kind, text in blocks(page) if kind == "sh" for line in shell_lines(text)]
    quoted = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    start = rf"(?:^|[('])tenure |^{THROUGH_THE_GATE.pattern}|tenure-ee tenure "
    for line in (*lines, *quoted):
        if found := re.search(rf"({start})((?:\"[^\"]*\"|[^<>&|)'])*)", line):
            words = shlex.split(found[2], comments=True)
            if words and words[0] not in ("COMMAND", "help"):
                yield words, found[1].startswith("ssh")


@each_page(PAGES)
def test_every_command_and_option_exists(page):
    for words, is_sent in shown_commands(page):
        if is_sent:
            allowed.check(commands.application, words)
        command, rest = commands.application(words), list(words)
        while rest and isinstance(command, typer.core.TyperGroup) and rest[0][0] != "-":
            assert rest[0] in command.commands, words
            command = command.commands[rest.pop(0)]
        # A sentence may name an option without its value.
        command.make_parser(command.context_class(command)).parse_args([*rest, "value"])


def test_the_gates_page_lists_what_the_gate_allows():
    table = "".join(re.findall(r"^\|.*", prose(DOCS / "gate.md"), re.MULTILINE))
    listed = {name.split()[0] for name in re.findall(r"`([^`]+)`", table)} - {"ssh"}
    assert listed == {command.split()[0] for command in allowed.OPTIONS}


@pytest.mark.parametrize(
    "page",
    [
        "audit.md",
        "batches.md",
        "commands.md",
        "gate.md",
        "inventory.md",
        "provisioning.md",
        "rebuilding.md",
    ],
)
@pytest.mark.slow
def test_the_examples_of_the_reference_run_in_the_order_shown(lab, page):
    (lab.folder / ".ssh").mkdir()
    (lab.folder / ".ssh/id_ed25519.pub").write_text(public_key("laptop"))
    Reader(lab, page).finish()


def test_the_site_file_and_each_part_of_one_is_valid(lab):
    (whole,) = (text for kind, text in blocks(DOCS / "site-file.md") if kind == "yaml")
    (lab.folder / "shown.yml").write_text(whole)
    assert load_site(lab.folder / "shown.yml", {}).site.images.keys() >= {"debian-13", "alpine"}
    # The task pages have tests of their own, and the files of ansible.md are Ansible's.
    for page in sorted(set(DOCS.glob("*.md")) - {DOCS / "ansible.md"}):
        for text in (text for kind, text in blocks(page) if kind == "yaml"):
            part = parse_yaml(with_real_keys(text), page.name).data
            if not part.keys() & {"vms", "plugin", "proxmox"}:
                lab.set_site(**part)
    assert lab.file.site.provision
    assert lab.file.site.runner.mounts
