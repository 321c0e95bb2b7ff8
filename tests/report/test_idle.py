"""What VMs really use: their history, and the report of idle ones."""

from datetime import timedelta

DAY = timedelta(days=1)


def used(lab, name, first_day, last_day, **rates):
    row = lab.row(name)
    start, end = row.created + first_day * DAY, row.created + last_day * DAY
    lab.cluster.add_usage_history(row.vmid, start, end, **rates)


def idle(lab, *flags, user=None):
    return [
        vm["name"]
        for vm in lab.cli("report", "--only=idle", "--json", *flags, user=user).json["idle"]
    ]


def test_idle_is_running_and_under_both_thresholds_all_the_time(lab):
    names = ("quiet", "busy", "serving", "one-burst", "stopped", "was-busy")
    lab.ok("alice", "create", *names, "unmeasured")
    lab.ok("alice", "stop", "stopped")
    for name in names:
        used(lab, name, 0, 20, cpu=0.01, netin=300)
    used(lab, "busy", 0, 20, cpu=0.3)
    used(lab, "serving", 0, 20, netout=50_000)
    used(lab, "one-burst", 15, 15.001, cpu=0.9)
    used(lab, "was-busy", 0, 3, cpu=0.9)
    lab.clock.skip("20d")
    assert idle(lab) == ["quiet", "was-busy"]
    assert idle(lab, "--within", "2d") == ["one-burst", "quiet", "was-busy"]
    assert idle(lab, "--within", "30d") == ["quiet"]
    assert idle(lab, user="bob") == []
    assert "under 5% CPU and 10 KiB/s" in lab.cli("report", "--only", "idle").stdout
    assert "\nquiet,8000,alice," in lab.cli("report", "--only", "idle", "--csv").stdout


def test_the_history_of_a_vmids_last_holder_is_left_out(lab):
    lab.create("alice", "web1")
    used(lab, "web1", -10, 0, cpu=0.9)
    used(lab, "web1", 0, 2, cpu=0.02, mem=2**29, netin=100)
    lab.clock.skip("2d")
    assert idle(lab) == ["web1"]
    points = lab.client("alice").usage_history("web1", 7 * DAY)
    assert len(points) > 10
    assert {(round(p.cpu, 3), round(p.memory_mib), round(p.net_in)) for p in points} == {
        (0.02, 512, 100)
    }


def test_the_plain_report_has_a_table_by_team(lab):
    lab.create("bob", "own")
    assert "Use by team" not in lab.cli("report").stdout
    lab.ok("alice", "create", *({"name": name, "team": "web", "cores": 2} for name in "ab"))
    assert "Use by team" in lab.cli("report").stdout
    assert "\nweb,2,4," in lab.cli("report", "--only", "teams", "--csv").stdout
    assert lab.cli("report", "--json", user="bob").json["teams"] == []
