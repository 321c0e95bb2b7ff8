from datetime import UTC, datetime, timedelta

from tenure_demo.cluster import running_cluster

NOON = datetime(2040, 1, 2, 12, tzinfo=UTC)


def ca_fingerprints(api, node="pve1"):
    rows = api("GET", f"/nodes/{node}/certificates/info")
    return [row["fingerprint"] for row in rows if row["filename"] == "pve-root-ca.pem"]


def test_each_cluster_has_one_ca_of_its_own(cluster, api):
    first = cluster.identity()
    assert ca_fingerprints(api) == ca_fingerprints(api, "pve2") == [first]
    with running_cluster(populated=False) as other:
        assert other.identity() != first
    cluster.set_identity()
    assert ca_fingerprints(api) == [cluster.identity()] != [first]
    cluster.set_identity(readable=False)
    assert ca_fingerprints(api) == []


def test_all_times_come_from_the_clusters_clock(cluster, api, vm):
    cluster.follow_clock(lambda: NOON)
    cluster.set_clock_offset(-60)
    upid = api("POST", f"{vm}/snapshot", snapname="s1")
    times = {
        api("GET", "/nodes/pve1/time")["time"],
        int(upid.split(":")[4], 16),
        api("GET", "/nodes/pve1/tasks")[0]["endtime"],
        api("GET", f"{vm}/snapshot")[0]["snaptime"],
    }
    assert times == {NOON.timestamp() - 60}
    assert api.get(f"{api.base}/version").headers["Date"] == "Mon, 02 Jan 2040 11:59:00 GMT"


def test_the_task_history_is_bounded_and_hides_the_tasks_of_others(cluster, api, vm):
    def types(**filters):
        return [row["type"] for row in api("GET", "/nodes/pve1/tasks", **filters)]

    cluster.add_task("vzdump", at=NOON)
    cluster.start(8000)
    assert types() == ["vzdump", "qmstart", "qmclone", "startall"]
    assert (types(limit=0), types(since=int(NOON.timestamp()))) == ([], ["vzdump"])
    assert types(until=int(NOON.timestamp()) - 1, limit=1) == ["qmstart"]
    cluster.tune(history_length=2)
    assert types() == ["vzdump", "qmstart"]
    cluster.revoke("Sys.Audit")
    assert types() == []
    with cluster.hold_tasks("qmstop"):
        upid = api("POST", f"{vm}/status/stop")
        assert (types(), types(source="active")) == ([], ["qmstop"])
    assert (api.outcome(upid), types()) == ("OK", ["qmstop"])
    cluster.truncate_task_history()
    assert (api.outcome(upid), types(source="all")) == ("OK", [])


def test_runs_and_destroys_are_recorded(cluster, api, vm):
    cluster.follow_clock(lambda: NOON)
    cluster.add_container(100, "a", pool="tenure")
    cluster.add_vm(101, "never-ran")
    for guest in (vm, "/nodes/pve1/lxc/100"):
        assert [api.run("POST", f"{guest}/status/{x}") for x in ("start", "stop")] == ["OK", "OK"]
        assert api.run("DELETE", guest) == "OK"
    cluster.delete(101)
    assert [guest.vmid for guest in cluster.guests_that_ran()] == [8000, 100]
    assert [(x.guest.vmid, x.time, x.user) for x in cluster.destroys()] == [
        (8000, NOON, cluster.token_id),
        (100, NOON, cluster.token_id),
        (101, NOON, "root@pam"),
    ]


def test_usage_shows_in_the_listing_the_status_and_the_history(cluster, api, vm):
    cluster.follow_clock(lambda: NOON)
    cluster.start(8000)
    figures = {"cpu": 0.5, "netin": 7, "uptime": 900}
    cluster.set_usage(8000, **figures)
    assert api.listing()[8000].items() >= figures.items()
    assert api("GET", f"{vm}/status/current").items() >= figures.items()
    half_minute = timedelta(seconds=30)
    cluster.add_usage_history(8000, NOON - 2 * half_minute, NOON - half_minute, cpu=1)
    cluster.add_usage_history(8000, NOON - half_minute, NOON)
    for function, cpu in (("AVERAGE", 0.5), ("MAX", 1)):
        points = api("GET", f"{vm}/rrddata", timeframe="hour", cf=function)
        assert [point.get("cpu") for point in points[-2:]] == [None, cpu]
    assert api.run("POST", f"{vm}/status/shutdown") == "OK"
    assert [api.listing()[8000][name] for name in figures] == [0, 0, 0]
