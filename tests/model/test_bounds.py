"""Input past a limit is refused before it costs much, and the error repeats little of it."""

import subprocess
import sys

import pytest
from pydantic import ValidationError

from tenure.errors import InvalidError, RefusedError
from tenure.model.adoptions import read_adoptions
from tenure.model.batch import Batch
from tenure.model.job_request import JobRequest
from tenure.model.site import Site
from tenure.model.validation import validate
from tenure.model.yamlfile import parse_yaml
from tests.support.lab import public_key

SITE = {"proxmox": {"url": "pve", "token_id": "a@pve!b"}, "images": {"debian": {"template": 9000}}}
LONG = "!" * 60_000
# ru_maxrss would start at the size of the process that forked this one.
MEASURED = """
import re, sys
from tenure.cli.main import main
try:
    main()
finally:
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def requests(text):
    return Batch(f"name: b\n{text}", "batch.yml", None).requests(validate(Site, SITE))


def aliased(value, field, times):
    return f"x-value: &v {value}\nvms:\n" + f"- {{name: a, {field}: *v}}\n" * times


def assert_refused(read, words):
    with pytest.raises(InvalidError, match=words) as caught:
        read()
    assert len(str(caught.value)) < 1000


BATCHES = {
    "tags": (aliased('"' + "!," * 490_000 + '"', "tags", 15), "limit of 500,000 words"),
    "one long text": (aliased("a" * 70_000, "image", 1), "image exceeds the limit of 65,536 char"),
    "many tags": (aliased('"' + "a," * 101 + '"', "tags", 1), "tags .* at most 100 items"),
    "many owners": (aliased('"' + "a," * 1001 + '"', "for_each", 1), "at most 1000 items"),
    "nested": (aliased("{a: [" + "b," * 3000 + "]}", "meta", 1), "meta exceeds the limit of 2,000"),
    "count": (f"vms: [{{name: a, count: {'9' * 4300}}}]", "line 2: count is too large"),
    "longer count": (f"vms: [{{name: a, count: {'9' * 5000}}}]", "line 2: count is too large"),
    "vcpus": (f"vms: [{{name: a, vcpus: {'9' * 4300}}}]", "vcpus is too large"),
    "entries": ("vms: [" + "{}," * 1001 + "]", "1,001 VMs, and the limit is"),
    "defaults": (
        f"defaults: {{options: {{args: '{LONG}'}}}}\nvms: [{{name: 'a{{n}}', count: 1000}}]",
        "VMs exceed the limit of 16,777,216 characters",
    ),
    "filled in": (
        f"vms: [{{name: a, for_each: {'u' * 150}, meta: {{a: '{'{user}' * 500}'}}}}]",
        "meta exceeds the limit of 65,536",
    ),
    "unknown key": (f"vms:\n- ? '{LONG}'\n  : 1", "is not a known key"),
    "repeated key": (f"? '{LONG}'\n: 1\n? '{LONG}'\n: 1", "is already on line 2"),
    "anchor": (f"vms: *{'a' * 60_000}", "has no anchor"),
    **{
        f"echo of {field}": (aliased(f"'{LONG}'", field, 1), f"line 4: {field}")
        for field in ("memory", "lease", "ip", "boot", "vga", "tags", "for_each")
    },
}


@pytest.mark.parametrize("case", BATCHES)
def test_a_batch_past_a_limit_is_refused_in_few_words(case):
    text, words = BATCHES[case]
    assert_refused(lambda: requests(text), words)


@pytest.mark.parametrize(
    "text",
    [BATCHES["tags"][0], aliased('"' + "!," * 100 + '"', "tags", 1000)],
    ids=["one long list", "many short lists"],
)
def test_aliased_bad_tags_exit_2_in_under_200_mib(lab, text):
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, "plan", "-", "--config", lab.config],
        input=f"name: b\n{text}",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stderr
    assert len(done.stderr) < 1000
    assert int(done.stdout) < 200 * 1024


def test_the_largest_real_batch_is_within_the_limits():
    keys = ", ".join(f"'{public_key(str(n))}'" for n in range(20))
    meta = ", ".join(f"key{n}: some value" for n in range(20))
    defaults = f"{{ssh_keys: [{keys}], meta: {{{meta}}}, notes: '{'word ' * 200}'}}"
    assert len(requests(f"defaults: {defaults}\nvms: [{{name: 'a{{n}}', count: 1000}}]")) == 1000


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (JobRequest, {"operation": "create", "vms": [{"name": "a", "tags": "!,!,!"}] * 3}),
        (Site, SITE | {"teams": {"a": "!,!", "b": "!,!"}}),
    ],
)
def test_checking_stops_at_the_first_bad_item(model, data):
    with pytest.raises(ValidationError) as caught:
        model.model_validate(data)
    assert caught.value.error_count() == 1


def test_reading_yaml_stops_at_the_first_value_too_many():
    text = "a: &a [" + "b," * 999 + "]\nc: [" + "*a," * 200 + "\n*never_reached]"
    assert_refused(lambda: parse_yaml(text, "a.yml"), "line 2: .* limit of 200,000 values")


def test_merged_mappings_keep_yamls_order_of_precedence():
    text = "a: &a {x: a, y: a}\nb: &b {x: b, y: b, z: b}\nc: {<<: [*a, *b], x: c}"
    assert parse_yaml(text, "a.yml").data["c"] == {"x": "c", "y": "a", "z": "b"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("vmid\n" + "100\n" * 1001 + "never reached", "line 1002: .* limit of 1,000 VMs"),
        ("vmid" + ",a" * 20_000, "line 1: .* limit of 16,384 columns"),
        ("title\n" * 1001 + "vmid\n100", "no header row"),
        (f"vmid,lease\n100,{LONG}", "line 2: lease"),
    ],
    ids=["rows", "columns", "rows above the header", "echo"],
)
def test_a_table_past_a_limit_is_refused_in_few_words(text, words):
    assert_refused(lambda: read_adoptions(text, "owners.csv"), words)


def test_no_error_is_long_and_each_keeps_both_its_ends():
    error = RefusedError("code", f"Start {LONG} end.", LONG)
    assert max(len(error.message), len(error.hint)) <= 4000
    assert error.message.startswith("Start ")
    assert error.message.endswith(" end.")
