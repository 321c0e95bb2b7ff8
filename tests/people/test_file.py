"""The `people` file, as it is saved, and what a bad row may cost."""

from urllib.parse import unquote

import pytest

from tenure.errors import InvalidError
from tenure.model import people
from tenure.model.caller import Caller
from tenure.model.people import Person
from tenure.model.sitefile import load_site
from tests.people.conftest import HEADER, refusal, row, set_people
from tests.support.lab import public_key

A, B, C = map(public_key, "abc")
ERIN = Person("erin", "erin@example.org", (A, B), ("qa", "web"))
FINN = Person("finn", None, (), ())
CLEAN = f"{HEADER}\nerin,erin@example.org,{A};{B},qa;web\nfinn,,,\n"
SAVED = {
    "clean.csv": CLEAN.encode(),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons.csv": (
        f'Staff\n\nName;E-Mail;SSH keys;Teams;\nerin;erin@example.org;"{A} me@pc\n{B}";"qa; web";'
        "\n;;;;\nfinn\n"
    ).encode(),
    "directory.csv": (
        '#TYPE Selected.ADUser\n"Name","SamAccountName","mail","sshPublicKey","Teams"\n'
        f'"Müller, Erin","erin","erin@example.org","{A};{B}","qa,web"\n"Finn","finn",,,\n'
    ).encode("cp1252"),
    "mapping.yml": (
        f"erin:\n  email: erin@example.org\n  ssh_keys: [{A}, {B}]\n  teams: qa;web\nfinn:\n"
    ).encode(),
    "list.yml": (
        f"people:\n- name: erin\n  email: erin@example.org\n  ssh_keys: |\n    {A}\n    {B}\n"
        "  teams: [qa, web]\n- finn\n"
    ).encode(),
}
BAD_ROWS = {
    "Jo Doe,,,": "is not a user name",
    "_scheduler,,,": "cannot start with _",
    ",jo@example.org,,": "name is empty",
    "jo,jo@example.org&to=x@example.org,,": "is not one e-mail address",
    f"jo,,{C[:-9]},": "is incomplete",
    f"jo,,no-pty {C},": "has options",
    "jo,,,net 101": "is not a name",
    "jo,,,qa,web": "more cells than columns",
    'jo,"jo@example.org,,': "a quote is not closed",
    f"Erin,,{C},": "is already on line 2",
}


def load(lab, name, content):
    (lab.folder / name).write_bytes(content)
    lab.set_site(people=name)
    return lab.file.site


@pytest.mark.parametrize("name", SAVED)
def test_any_way_of_saving_gives_the_same_people_also_in_a_job_and_in_awx(lab, name):
    here = load(lab, name, SAVED[name])
    (job := lab.folder / "job").mkdir()
    for file, text in lab.file.portable("state", engine_in_vm=False).items():
        (job / file).write_text(text)
    (lab.folder / name).rename(lab.folder / "tmp1234")
    lab.set_site(people=None)
    in_awx = load_site(lab.config, {"TENURE_PEOPLE_FILE": str(lab.folder / "tmp1234")}).site

    for site in (here, load_site(job / "tenure.yml", {}).site, in_awx):
        assert [site.listed.get(name) for name in site.listed.names] == [ERIN, FINN]
        assert site.listed.problems() == []
        assert site.members("web") == ["alice", "carol", "erin"]
        assert site.user_with_email("Erin@Example.org") == "erin"


def test_a_bad_row_is_named_by_its_line_and_affects_nobody_else(lab):
    for bad, why in BAD_ROWS.items():
        text = CLEAN.replace("finn,,,", f'{bad}\n"finn",,,')
        site = load(lab, "people.csv", text.encode())
        (problem,) = site.listed.problems()
        assert "people.csv, line 3: " in problem, bad
        assert why in problem
        assert [p for name in site.listed.names if (p := site.listed.get(name))] == [ERIN, FINN]


def test_a_bad_entry_in_yaml_affects_nobody_else(lab):
    site = load(lab, "people.yml", b"finn:\nfinn: {teams: qa}\njo: {teams: {a: b}}\nkim: text\n")
    lines = [problem.split(", line ")[1][0] for problem in site.listed.problems()]
    assert (lines, site.listed.get("finn")) == (["2", "3", "4"], FINN)


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        ("p.csv", "", "no header row"),
        ("p.csv", "name,taems\n", "line 1: taems is not a known column"),
        ("p.csv", "name,email,Email\n", "line 1: the column email appears twice"),
        ("p.yml", "a:\n  teams: [x\n", "p.yml, line 3"),
        ("p.yml", "[" * 100, "nesting"),
    ],
)
def test_a_file_that_cannot_be_read_is_not_taken_for_an_empty_one(lab, name, text, why):
    with pytest.raises(InvalidError, match=why):
        load(lab, name, text.encode())


def test_a_command_checks_only_the_rows_that_it_needs(lab, monkeypatch):
    set_people(lab, *(f"user{n},,{A},team{n % 9}" for n in range(2000)))
    checked, check = [], people._person
    monkeypatch.setattr(people, "_person", lambda entry: checked.append(entry.name) or check(entry))
    lab.create("user7", "web1")
    assert checked == ["user7"]


def test_the_file_gives_no_admin_right_and_no_key_of_an_admin(lab):
    rows = row("erin", "ops;root-team"), row("admin"), row("finn")
    set_people(lab, *rows, admins=["admin", "@ops", "@root-team"], teams={"ops": ["finn"]})

    assert refusal(lab.run("erin", "reap")) == "not_admin"
    assert refusal(lab.run(Caller("erin", acting_as="bob"), "create", "x")) == "not_admin"
    lab.ok("finn", "reap")
    for name in ("admin", "finn", "erin"):
        lab.create(name, f"of-{name}")
        keys = unquote(lab.guest(f"of-{name}").config.get("sshkeys", ""))
        assert (public_key(name) in keys) == (name == "erin")
    assert [*map(lab.file.site.keys_of, ("admin", "finn"))] == [(), ()]


def test_a_team_that_loses_its_last_member_stops_nothing(lab):
    set_people(lab, quotas={"teams": {"qa": {"vms": 1}}}, managers={"qa": ["bob"]})
    lab.ok("admin", "reap")
    assert "names the team qa, which has no members" in lab.cli("doctor").stdout


def test_the_gate_follows_the_file_at_once(lab, send):
    set_people(lab, row("erin"), "jo,not-an-address,,")
    assert [send(user, "list").status for user in ("erin", "alice", "finn")] == [0, 0, 3]
    assert "people.csv, line 3" in send("jo", "list").stderr
    set_people(lab, row("finn"))
    assert [send(user, "list").status for user in ("erin", "alice", "finn")] == [3, 0, 0]
    assert [e["actor"] for e in lab.audit(outcome="refused")] == ["finn", "jo", "erin"]


def test_without_the_file_only_new_lines_refuse_someone_who_has_left(lab, send):
    lab.set_site(users={"bob": None})
    assert send("bob", "list").status == 0
    assert send("bob", "list", "--listed").status == 3
    assert send("alice", "list", "--listed").status == 0


def test_a_copied_key_never_lets_one_person_pass_as_another(lab):
    set_people(lab, f"jo,,{public_key('alice')};{A},", f"kim,,{B},", f"lee,,{B};{C},", "x y,,,")
    result = lab.cli("gate", "--authorized-keys")
    holders = dict(line.split('" ')[1].rsplit(" ", 1) for line in result.stdout.splitlines())
    own = {public_key(name): name for name in ("alice", "bob", "carol")}
    assert (result.status, holders) == (0, own | {A: "jo", C: "lee"})
    assert all(f"line {line}" in result.stderr for line in (2, 3, 4, 5))


@pytest.mark.parametrize("bad", ["finn,oops,,qa", "finn x,,,qa", '"finn,,,qa'])
def test_pruning_keeps_the_vms_of_someone_whose_row_is_bad(lab, bad):
    batch = 'name: lab\nvms: [{name: "lab-{user}", for_each: "@qa"}]'
    for rows, names in (
        ([row("finn", "qa")], {"lab-erin", "lab-finn"}),
        ([bad], {"lab-erin", "lab-finn"}),
        ([], {"lab-erin"}),
    ):
        set_people(lab, row("erin", "qa"), *rows)
        assert lab.cli("apply", "-", "--prune", "--yes", stdin=batch).status == 0
        assert {guest.config["name"] for guest in lab.guests().values()} == names
