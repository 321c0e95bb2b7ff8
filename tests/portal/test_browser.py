"""A user's, a manager's and an admin's work in Chromium. axe-core judges each page on the way."""

import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tenure.model.vm import State
from tests.support.machine import need

AXE = Path(__file__).parent / "node_modules" / "axe-core" / "axe.min.js"
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    need(program := shutil.which("chromium"), "Chromium")
    need(AXE.exists(), "axe-core (see tests/portal/package.json)")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


class Tab:
    def __init__(self, page, checks):
        self.page, self._checks = page, checks

    def press(self, name):
        either = self.page.get_by_role("button", name=name, exact=True)
        either.or_(self.page.get_by_role("link", name=name, exact=True)).first.click()
        self.page.wait_for_load_state()

    def fill(self, label, text):
        self.page.get_by_label(label).first.fill(text)

    def unfold(self, title):
        self.page.locator("summary", has_text=re.compile(rf"^\s*{title}")).click()

    def sees(self, text):
        expect(self.page.locator("main")).to_contain_text(text, use_inner_text=True)

    def check(self):
        """Nothing serious for axe-core, and nothing wider than the window."""
        if self._checks:
            self.page.evaluate(AXE.read_text())
            found = self.page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
            serious = [one for one in found if one["impact"] in ("serious", "critical")]
            assert [(one["id"], one["nodes"][0]["html"]) for one in serious] == []
            assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def sign_in(browser, served):
    """Whatever the content security policy blocks, or a script throws, fails the test."""
    contexts, errors = [], []

    def sign_in(user, **options):
        contexts.append(browser.new_context(reduced_motion="reduce", **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", errors.append)
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        tab = Tab(page, options.get("java_script_enabled", True))
        page.goto(served.link_for(user))
        tab.check()
        tab.press("Sign in")
        return tab

    yield sign_in
    for context in contexts:
        context.close()
    assert errors == []


def test_a_student_gets_a_vm_and_types_into_its_console(lab, sign_in, screen):
    need(Path("/usr/share/novnc").is_dir(), "noVNC")
    tab = sign_in("dana", color_scheme="dark", viewport={"width": 390, "height": 800})
    tab.sees("You have no VMs yet")
    tab.check()
    tab.press("New VM")
    tab.fill("Name", "web 1")
    tab.press("Create VM")
    expect(tab.page.get_by_label("Name").first).to_be_focused()
    tab.check()
    tab.fill("Name", "web1")
    with lab.cluster.hold_requests("POST", "*/status/start"):
        tab.page.get_by_role("button", name="Create VM").dblclick()
        tab.sees(re.compile(r"web1\s+starting$", re.MULTILINE))
        tab.check()
    tab.sees("web1 is ready")
    assert [guest.status for guest in lab.guests().values()] == ["running"]
    tab.check()
    password = tab.page.locator(".copy code").first.inner_text()
    tab.press("Open console")
    tab.sees("Connected")
    tab.sees(password)
    tab.page.locator("canvas").click()
    tab.page.keyboard.type("root\n")
    tab.page.keyboard.press("Control+]")
    tab.page.keyboard.type("Pa5s!\n")
    assert screen.typed(lines=2) == "root\nPa5s!\n"
    tab.check()
    tab.press("Sign out")
    tab.sees("tenure login-link")
    tab.check()


def test_an_owners_day(lab, sign_in):
    lab.clock.skipped -= 3600
    vm = lab.create("alice", "web1", lease="2d", cores=1)
    lab.clock.skipped += 3600
    now = lab.clock.now()
    lab.cluster.add_usage_history(vm.vmid, now - timedelta(hours=1), now, cpu=0.25, mem=2**29)
    tab = sign_in("alice")
    tab.sees("Ending soon")
    tab.check()
    tab.press("Renew web1")
    tab.sees("web1: renewed")
    assert lab.row("web1").expires > now + timedelta(days=13)

    tab.press("web1")
    tab.sees(re.compile(r"CPU\s+25%\s.*Memory\s+512 MiB", re.DOTALL))
    tab.unfold("Resize")
    tab.fill("Cores", "2")
    tab.press("Resize")
    tab.sees("It will be restarted")
    tab.press("Resize")
    tab.press("Go to web1")
    assert int(lab.guest("web1").config["cores"]) == 2

    tab.unfold("Snapshots")
    tab.fill("Snapshot name", "first")
    tab.press("Take snapshot")
    tab.press("Go to web1")
    assert [one.name for one in lab.client("alice").list_snapshots("web1")] == ["first"]

    tab.unfold("Share")
    tab.fill("Share with", "bob")
    tab.press("Share")
    tab.page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
    tab.check()
    bob = sign_in("bob")
    bob.press("web1")
    bob.sees("alice shares this VM with you")
    assert "Delete" not in bob.page.locator("main").inner_text()

    tab.press("Delete…")
    tab.check()
    tab.fill("To confirm", "web1")
    tab.press("Delete")
    tab.sees("moved to the trash")
    assert lab.row("web1").state is State.TRASHED
    tab.press("Go to web1")
    tab.check()
    tab.press("My VMs")
    tab.press("Bring back web1")
    tab.sees("brought back")
    assert lab.row("web1").state is State.ACTIVE


def test_a_manager_without_javascript_makes_a_vm_for_each_member(lab, sign_in):
    tab = sign_in("dana", java_script_enabled=False)
    tab.press("New VM")
    tab.fill("Name", "lab")
    tab.page.get_by_label("Owner").first.select_option("@net101")
    tab.press("Create VM")
    tab.sees("lab-bob is ready")
    owners = {name: vm.owner for name, vm in lab.rows().items()}
    assert owners == {"lab-alice": "alice", "lab-bob": "bob"}
    tab.press("Team")
    tab.press("lab-bob")
    tab.press("Shut down")
    tab.sees("lab-bob: stopped")
    assert lab.guest("lab-bob").status == "stopped"


def test_an_admin_finds_and_stops_anothers_vm(lab, served, sign_in):
    lab.ok("alice", "create", "web1", "web2", "web3")
    lab.ok("bob", "create", "db1", "db2", "miner")
    tab = sign_in("admin", color_scheme="dark")
    tab.press("All VMs")
    tab.fill("Search", "bob min")
    tab.press("Search")
    tab.sees("1 found")
    tab.check()
    tab.press("miner")
    tab.unfold("Force stop")
    tab.press("Force stop")
    tab.sees("miner: stopped")
    assert lab.guest("miner").status == "stopped"
    tab.press("Report")
    tab.sees("Memory by owner")
    tab.check()
    tab.press("Audit")
    tab.sees(re.compile(r"Stop\s+miner\s+admin · portal"))
    tab.check()
    tab.page.goto(f"{served.url}/vms/unknown")
    tab.sees("Not found")
    tab.check()
