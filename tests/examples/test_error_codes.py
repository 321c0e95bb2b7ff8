"""docs/errors.md lists every code, and the codes of the last release are still there."""

import runpy
from pathlib import Path
from textwrap import dedent

import pytest

from tests.frozen import release

SCRIPT = runpy.run_path(Path(__file__).parents[2] / "scripts/error_docs.py")


@pytest.fixture(scope="module")
def today():
    return SCRIPT["codes"](SCRIPT["sources"]())


def codes_in(text):
    return SCRIPT["codes"]({"some.py": dedent(text)})


def test_the_page_is_up_to_date(today):
    assert SCRIPT["PAGE"].read_text() == SCRIPT["page"](today), "Run `make docs`."


def test_every_code_of_the_release_keeps_its_status(today):
    for code, statuses in release.data("error-codes.json").items():
        assert set(statuses) <= today.get(code, set()), code


def test_a_code_without_a_meaning_stops_the_page(today):
    with pytest.raises(SystemExit, match="brand_new"):
        SCRIPT["page"](today | {"brand_new": {"failed"}})


def test_codes_are_found_behind_subclasses_and_variables():
    found = codes_in("""
        class Deeper(Plain): ...
        class Plain(errors.FailedError): ...
        class Fixed(Deeper):
            def __init__(self, vm):
                super().__init__("fixed", vm)
        class Hinted(InvalidError):
            def __init__(self, code, message):
                super().__init__(code, message, "hint")
        TABLE = {"a": "in_table"}
        def run(other):
            Fixed("no_code")
            Deeper(TABLE[other], "")
            module.Hinted(code="by_keyword", message="")
            kind = RefusedError if other else InvalidError
            chosen = "left" if other else "right"
            kind(chosen, "")
            FailedError(other.code, "")
            FailedError(**other.as_json())
    """)

    assert found == {
        "fixed": {"failed"},
        "in_table": {"failed"},
        "by_keyword": {"invalid"},
        "left": {"refused", "invalid"},
        "right": {"refused", "invalid"},
    }


@pytest.mark.parametrize("code", ["what", "f'no_{what}'", "code_of(what)"])
def test_a_code_that_cannot_be_read_is_not_passed_over(code):
    with pytest.raises(SystemExit, match=r"some\.py:4"):
        codes_in(f"""
            what = "elsewhere"
            def helper(what):
                return FailedError({code}, "")
        """)
