"""Site and batch files as people really save them."""

from pathlib import Path

import pytest

from tenure.errors import InvalidError
from tenure.model.batch import Batch
from tenure.model.sitefile import load_site
from tenure.model.textfile import read_text

SITE = """\
proxmox:
  url: https://127.0.0.1:8006
  token_id: tenure@pve!runner
images:
  debian-13: {template: 9000, description: Café}
teams: {web: [alice, Bob.Smith]}
"""
BATCH = """\
name: 007
defaults: &small {cores: 1, lease: 2027-03-01}
vms:
  - {<<: *small, name: "web-{n}", count: 2, meta: {instance: no, version: 1.10}}
"""
WAYS_TO_SAVE = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "document marks": lambda text: f"---\n{text}...\n---\n".encode(),
    "trailing space": lambda text: text.replace("\n", " \t\n\n").encode(),
    "indented": lambda text: "".join(f"  {line}\n" for line in text.splitlines()).encode(),
}


@pytest.fixture
def load(tmp_path):
    def load(content, environment=None):
        path = tmp_path / "tenure.yml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_site(path, environment or {})

    return load


@pytest.fixture
def requests(load):
    return lambda text: Batch(text, "batch.yml", Path()).requests(load(SITE).site)


@pytest.mark.parametrize("save", WAYS_TO_SAVE.values(), ids=WAYS_TO_SAVE)
def test_any_way_of_saving_reads_like_the_clean_file(load, requests, tmp_path, save):
    assert load(save(SITE)).site == load(SITE).site
    (tmp_path / "batch.yml").write_bytes(save(BATCH))
    assert requests(read_text(tmp_path / "batch.yml")) == requests(BATCH)


def test_text_stays_text(requests):
    assert Batch(BATCH, "batch.yml", None).name == "007"
    first, second = requests(BATCH)
    assert (first.name, second.name, first.lease) == ("web-1", "web-2", "2027-03-01")
    assert first.meta == {"instance": "no", "version": "1.10"}


def test_for_each_makes_one_vm_for_each_member(requests):
    made = requests('name: b\nvms: [{name: "lab-{user}", for_each: "@web"}]')
    assert [(vm.name, vm.owner) for vm in made] == [
        ("lab-alice", "alice"),
        ("lab-bob-smith", "Bob.Smith"),
    ]


@pytest.mark.parametrize(
    ("addition", "words"),
    [
        ("quota: {}", r"line 7: quota is not a known key. Did you mean quotas\?"),
        ("sizes:\n  s:\n    Cores: 1", r"line 9: sizes.s.Cores .* Did you mean cores\?"),
        ("images: {}", "line 7: 'images' is already on line 4"),
        ("sizes:\n\ts: {}", "line 8: there is a tab"),
        ("sizes:\n\u00a0\u00a0s: {}", "line 8: there is a no-break space"),
        ("sizes:\u00a0{}\nlimits: {}", "line 7: there is a no-break space"),
        ("```", "line 7: there is a Markdown code fence"),
        ("sizes:\n  s: {memory: lots}", "line 8: sizes.s.memory: 'lots' is not a size"),
        ("defaults: {image: debian13}", r"line 7: defaults.image .* Did you mean debian-13\?"),
        ("services: {ldap: [@web]}", "line 7: a value starts with @"),
        ('admins: ["@ops"]', "line 7: admins names 'ops'"),
        ("networks: {n: {bridge: b, subnet: 127.0.0.0/24, gateway: 127.0.1.1}}", "outside"),
        ("leases: {default: 30d, max: 7d}", "leases.default is longer than max"),
        ("version: 2", "line 7: version"),
        ("---\nadmins: [a]", "line 8: a second YAML document"),
        ("admins: !!python/object/apply:os.getcwd []", "line 7: YAML tags"),
        ("admins: " + "[" * 40 + "]" * 40, "line 7: nesting exceeds the limit of 30"),
        ("#" + " " * 2**20, "over the limit of 1 MiB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named_with_its_file_and_line(load, addition, words):
    with pytest.raises(InvalidError, match=words) as caught:
        load(SITE + addition)
    assert "tenure.yml" in caught.value.message


def test_another_encoding_is_named(load):
    with pytest.raises(InvalidError, match="line 5: the text is not UTF-8"):
        load(SITE.encode("cp1252"))


def test_an_alias_bomb_is_refused_before_it_is_expanded(load):
    levels = (f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20))
    with pytest.raises(InvalidError, match="exceeds the limit of 200,000 values"):
        load("x-0: &a0 [x]\n" + "".join(levels))


@pytest.mark.parametrize(
    ("vms", "words"),
    [
        ("[{name: 'a{n}', count: 999999999999}]", "and the limit is 1,000"),
        ("[{name: a, count: 2}]", "line 2: a is listed twice"),
        ("[{name: a}, {name: A}]", "a is listed twice"),
        ("[{name: 'a{n}'}]", "line 2: name"),
        ("[{name: 'a{user}', for_each: '@wbe'}]", "Did you mean web"),
        ("[{name: a, password: 'hunter2}]", "^(?!.*hunter2)"),
        ("[]", "tenure destroy"),
    ],
)
def test_a_batch_that_cannot_be_meant_is_refused(requests, vms, words):
    with pytest.raises(InvalidError, match=words):
        requests(f"name: b\nvms: {vms}")


def test_the_environment_stands_in_only_for_what_the_file_leaves_out(load, tmp_path):
    (tmp_path / "blank").touch()
    environment = {
        "PVE_API_ENDPOINT": "https://127.0.0.2:8006/api2/json",
        "PVE_API_USERNAME": "other@pve!token",
        "PVE_API_PASSWORD": "secret",
        "TENURE_CA_FILE": str(tmp_path / "blank"),
        "TENURE_LEDGER": "",
    }
    bare, full = load("images: {d: {template: 1}}", environment), load(SITE, environment)
    assert (bare.site.proxmox.url, bare.site.proxmox.token_id) == (
        ("https://127.0.0.2:8006",),
        "other@pve!token",
    )
    assert (bare.api_secret(), bare.ca_file, bare.site.ledger) == ("secret", None, None)
    assert full.site.proxmox == load(SITE).site.proxmox
    by_password = load("images: {d: {template: 1}}", environment | {"PVE_API_USERNAME": "me@pam"})
    assert (by_password.site.proxmox.user, by_password.site.proxmox.token_id) == ("me@pam", None)
