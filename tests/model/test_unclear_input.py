"""Input that would be read as something that nobody meant."""

from datetime import timedelta

import pytest

from tenure.errors import InvalidError
from tenure.model.adoptions import read_adoptions
from tenure.model.batch import Batch
from tenure.model.request import VmRequest
from tenure.model.site import Site
from tenure.model.units import parse_duration
from tenure.model.validation import validate

SITE = {
    "proxmox": {"url": "pve", "token_id": "a@pve!b"},
    "images": {"debian": {"template": 9000}},
    "users": {"alice": None, "Bob": None, "bob": None, "ana.ods": None},
    "teams": {"web": ["alice", "kim.lee"]},
}


@pytest.fixture
def site():
    return validate(Site, SITE)


@pytest.fixture
def requests(site):
    return lambda text: Batch(f"name: b\n{text}", "batch.yml", None).requests(site)


@pytest.mark.parametrize("lease", ["6M", " 6 M ", "30M", "6 mo", "6MO", "6 months", "1y", "1.5 Y"])
def test_a_time_that_may_be_months_is_refused_everywhere(requests, lease):
    for read in (
        lambda: validate(VmRequest, {"lease": lease}),
        lambda: read_adoptions(f"vmid,lease\n100,{lease}", "owners.csv"),
        lambda: requests(f"vms: [{{name: a, lease: '{lease}'}}]"),
        lambda: validate(Site, SITE | {"leases": {"default": lease}}),
        lambda: validate(Site, SITE | {"leases": {"grace": lease}}),
    ):
        with pytest.raises(InvalidError, match=r"is ambiguous.* 1?[0-9]+0d"):
            read()


@pytest.mark.parametrize(
    ("lease", "minutes"), [("30m", 30), ("30 MIN", 30), ("2H", 120), ("1D", 1440)]
)
def test_a_time_that_is_clear_is_taken_in_either_case(lease, minutes):
    assert parse_duration(validate(VmRequest, {"lease": lease}).lease) == timedelta(minutes=minutes)


@pytest.mark.parametrize(("typed", "known"), [("Alice", "alice"), ("KIM.LEE", "kim.lee")])
def test_an_owner_in_the_wrong_case_is_refused_by_line(site, requests, typed, known):
    for read in (
        lambda: read_adoptions(f"vmid,owner\n100,bob\n101,{typed}", "owners.csv", site),
        lambda: requests(f"vms:\n- {{name: 'a-{{user}}', for_each: [bob, {typed}]}}"),
        lambda: requests(f"vms:\n- {{name: a, owner: {typed}}}"),
    ):
        with pytest.raises(InvalidError, match=f"line 3: {typed} is not .* Write {known}"):
            read()


@pytest.mark.parametrize("owner", ["Bob", "bob", "Stranger", "ana.ods", "kim@example.txt"])
def test_an_owner_who_is_listed_or_like_nobody_is_taken(requests, owner):
    assert requests(f"vms: [{{name: a, for_each: '{owner}'}}]")[0].owner == owner


@pytest.mark.parametrize("name", ["students.csv", "Class.XLSX", "./people", "[alice, more.txt]"])
def test_for_each_takes_no_file(requests, name):
    with pytest.raises(InvalidError, match=r'line 3: .* not a file.*\[alice, bob\], or "@TEAM"'):
        requests(f"vms:\n- {{name: 'a-{{user}}', for_each: {name}}}")


def test_placeholders_are_filled_in_every_field_but_notes(requests):
    *_, last = requests("""
defaults: {user: "{user}", meta: {home: "/home/{user}"}}
vms:
  - name: "lab-{user}-{n}"
    for_each: "@web"
    count: 2
    tags: ["of-{user}", "seat{n}"]
    ip: "192.0.2.1{n}"
    searchdomain: "{user}.example.org"
    options: {serial0: "/dev/ttyS{n}"}
    meta: {seats: [{who: "{user}/{n}"}], other: "{{user}} ${n} {name}"}
    notes: "{user} {n}"
""")
    assert last.given() == {
        "name": "lab-kim-lee-2",
        "owner": "kim.lee",
        "user": "kim.lee",
        "tags": ("of-kim.lee", "seat2"),
        "ip": "192.0.2.12",
        "searchdomain": ("kim.lee.example.org",),
        "options": {"serial0": "/dev/ttyS2"},
        "meta": {
            "home": "/home/kim.lee",
            "seats": [{"who": "kim.lee/2"}],
            "other": "{{user}} ${n} {name}",
        },
        "notes": "{user} {n}",
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("vms:\n- name: a{n}\n  count: 9\n  ip: 192.0.2.25{n}", "line 5: ip: '192.0.2.256'"),
        ("defaults:\n  tags: ['{user}']\nvms: [{name: a}]", "line 3: tags: '{user}' is not"),
        ("vms:\n- {name: a, tgas: '{n}'}", "line 3: tgas is not a known key"),
    ],
)
def test_a_field_with_a_placeholder_is_still_checked(requests, text, words):
    with pytest.raises(InvalidError) as caught:
        requests(text)
    assert words in caught.value.message


@pytest.mark.parametrize("cell", ["1.1E+04", "```", "#N/A"])
def test_a_vmid_that_is_not_plain_digits_is_shown_and_not_guessed(cell):
    with pytest.raises(InvalidError) as caught:
        read_adoptions(f"vmid,owner\n{cell},alice", "owners.csv")
    assert f"line 2: vmid must be a whole number, and is {cell!r}" in caught.value.message


def test_a_no_break_space_is_named_after_a_key_and_kept_in_text(requests):
    with pytest.raises(InvalidError, match="line 3: there is a no-break space"):
        requests("defaults:\n  cores:\u00a02\nvms: [{name: a}]")
    assert requests("vms:\n- name: a\n  notes: Note:\u00a0x")[0].notes == "Note:\u00a0x"
