import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tenure_demo.cluster import running_cluster
from tenure_demo.process import cluster_process
from tenure_demo.records import NO_USER_NAME, NO_WORKER
from tests.standin.client import ApiError, Client, eventually


def test_the_log_holds_query_and_form_parameters(cluster, api, vm):
    with cluster.recording() as made:
        api("GET", f"{vm}/config", current=1)
        api("DELETE", vm, purge=1)
    assert [(r.method, r.path, r.params, r.user, r.status) for r in made] == [
        ("GET", f"{vm}/config", {"current": "1"}, cluster.token_id, 200),
        ("DELETE", vm, {"purge": "1"}, cluster.token_id, 200),
    ]
    assert [(r.method, r.vmid) for r in cluster.writes] == [("POST", 8000), ("DELETE", 8000)]


def test_an_unmodelled_endpoint_is_refused_not_faked(api):
    with pytest.raises(ApiError, match="501"):
        api("GET", "/cluster/backup")


def test_tasks_can_be_made_to_fail_or_warn(cluster, api, vm):
    cluster.fail_task("qmstart", "no memory")
    cluster.warn_task("qmstart", "old machine type")
    assert api.run("POST", f"{vm}/status/start") == "no memory"
    assert cluster.guest(8000).status == "stopped"
    upid = api("POST", f"{vm}/status/start")
    assert (api.outcome(upid), cluster.guest(8000).status) == ("WARNINGS: 1", "running")
    assert api.task(upid, "log", limit=0)[1] == {"n": 2, "t": "WARN: old machine type"}
    assert len(api("GET", "/nodes/pve1/tasks", typefilter="qmstart")) == 2
    assert api("GET", "/nodes/pve1/tasks", since=api.task(upid)["starttime"] + 1) == []
    with pytest.raises(ApiError, match=r"400 .*no such task"):
        api.task(upid.replace("qmstart", "qmstop"))


def test_a_held_config_file_times_out(cluster, api, vm):
    with cluster.hold_config_file(8000), pytest.raises(ApiError, match="500 can't lock file"):
        api("PUT", f"{vm}/config", cores=2)
    assert api.run("POST", f"{vm}/status/start") == "OK"


def test_only_a_lost_answer_was_carried_out(cluster, api):
    cluster.fail("WRITE", "*", 596, "Connection timed out")
    cluster.drop_request("POST", "*/clone")
    with pytest.raises(ApiError, match="596"):
        api.clone(8000)
    with pytest.raises(requests.ConnectionError):
        api.clone(8001)
    cluster.lose_answer("POST", "*/clone", skip=1)
    api.clone(8002)
    with pytest.raises(requests.ConnectionError):
        api.clone(8003)
    api.clone(8004)
    assert cluster.guests().keys() - {9000, 9001} == {8002, 8003, 8004}


@pytest.mark.parametrize(("rate", "happens"), [("lost_answer_rate", True), ("drop_rate", False)])
def test_a_share_of_requests_goes_unanswered(cluster, api, rate, happens):
    cluster.tune(**{rate: 0.5})
    unanswered = set()
    for vmid in range(8000, 8012):
        try:
            api.clone(vmid)
        except requests.ConnectionError:
            unanswered.add(vmid)
    assert 0 < len(unanswered) < 12
    assert unanswered & cluster.guests().keys() == (unanswered if happens else set())


def test_hooks_see_the_cluster_before_and_after_a_request(cluster, api):
    seen = []
    for hook in (cluster.before, cluster.after):
        hook("POST", "*/clone", lambda request: seen.append(request.vmid in cluster.guests()))
    api.clone(8000)
    api.clone(8001)
    assert seen == [False, True]


def test_a_blocked_hook_holds_only_its_own_request(cluster, api):
    release = threading.Event()
    rule = cluster.before("POST", "*/clone", lambda _request: release.wait(20))
    with ThreadPoolExecutor() as pool:
        held = pool.submit(api.clone, 8000)
        eventually(lambda: rule.fired)
        assert api.outcome(api.clone(8001)) == "OK"
        assert 8000 not in cluster.guests()
        release.set()
        assert api.outcome(held.result()) == "OK"


def test_latency_lets_requests_overlap(cluster, api):
    cluster.tune(latency=3600)
    for _ in range(3):
        with pytest.raises(requests.Timeout):
            api.get(f"{api.base}/version", timeout=(20, 0.01))
    eventually(lambda: len(cluster.requests) == 3)
    cluster.tune(latency=0)
    api.listing()
    assert [request.status for request in cluster.requests] == [None, None, None, 200]


def test_an_error_in_a_hook_is_raised_at_the_end():
    def run():
        with running_cluster() as cluster, Client(cluster.connection) as api:
            cluster.before("GET", "*", lambda _request: cluster.delete(123))
            api.listing()

    with pytest.raises(KeyError, match="123"):
        run()


def test_the_server_process_counts_requests_and_ends_on_sigterm(tmp_path):
    with cluster_process(tmp_path, fillers=5, version=8) as server:
        with Client(server.connection) as api:
            assert len(api.listing()) == 7
            server.take_counts()
            api("GET", "/nodes/pve1/qemu/10000/config")
        assert server.take_counts() == {"GET /nodes/{node}/qemu/{vmid}/config": 1}
        assert (tmp_path / "token").read_text().strip() == server.connection.token_secret
        os.kill(server.pid, signal.SIGTERM)
        assert os.waitpid(server.pid, 0)[1] == 0


def test_the_server_process_ends_when_its_input_closes():
    command = [sys.executable, "-m", "tenure_demo.server"]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=60, check=True)
    assert '"url": "https://127.0.0.1:' in done.stdout


def test_spawning_it_imports_no_server_code():
    code = "import sys, tenure_demo.process; print({'fakepve', 'aiohttp'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_passing_refusals_strike_large_writes_and_task_starts_and_do_nothing(cluster, api, vm):
    before = cluster.guest(8000)
    cluster.fail_large_write()
    cluster.fail_worker_start("qmstart")
    assert api.run("POST", f"{vm}/status/stop") == "OK"
    with pytest.raises(ApiError, match=f"500 {NO_USER_NAME}"):
        api("PUT", f"{vm}/config", description="x" * 1500)
    with pytest.raises(ApiError, match=f"500 {NO_WORKER}"):
        api("POST", f"{vm}/status/start")
    assert cluster.guest(8000) == before
    assert api.run("POST", f"{vm}/status/start") == "OK"
    assert cluster.strikes() == {NO_USER_NAME: 1, NO_WORKER: 1}


def test_the_same_seed_strikes_the_same_calls(cluster, api, vm):
    def statuses():
        cluster.tune(no_user_name_rate=0.3, no_worker_rate=0.3, seed=1)
        data = {"description": "x" * 1500}
        return [api.post(f"{api.base}{vm}/config", data).reason for _ in range(20)]

    first = statuses()
    assert set(first) == {"OK", NO_USER_NAME, NO_WORKER}
    assert cluster.strikes().total() == 20 - first.count("OK")
    assert statuses() == first


def test_only_the_log_has_the_cause_of_a_failed_start(cluster, api, vm):
    cluster.fail_start_for_memory()
    upid = api("POST", f"{vm}/status/start")
    assert api.outcome(upid) == "start failed: QEMU exited with code 1"
    assert api.task(upid, "log")[-2]["t"].endswith("Cannot allocate memory")


def test_what_a_failure_to_join_the_pool_leaves(cluster, api):
    cluster.fail_pool_join(times=None)
    volumes, new = cluster.volumes(), {"pool": "tenure"}
    container = {"ostemplate": "local:vztmpl/alpine.tar.xz", "rootfs": "ceph:1"}
    outcomes = [
        api.outcome(api.clone(8000)),
        api.run("POST", "/nodes/pve1/qemu", vmid=8001, scsi0="ceph:1", **new),
    ]
    assert cluster.volumes() - volumes == {"ceph:vm-8001-disk-0"}
    outcomes += [
        api.outcome(api.clone(8002, target="pve2")),
        api.run("POST", "/nodes/pve1/lxc", vmid=8003, **container, **new),
    ]
    assert all("to pool 'tenure'" in outcome for outcome in outcomes)
    left = {v: (g.pool, g.config.get("lock")) for v, g in cluster.guests().items() if v < 9000}
    assert left == {8002: (None, None), 8003: (None, None)}


def test_a_hung_guest_takes_its_nodes_workers(cluster, api, vm):
    rule = cluster.hang_guest(8000, 60)
    for path in [vm] * 3 + ["/nodes/pve1/qemu/9000"]:
        with pytest.raises(requests.ReadTimeout):
            api.get(f"{api.base}{path}/status/current", timeout=(20, 0.05))
    eventually(lambda: rule.fired == 4)
    assert api("GET", f"{vm}/config")["cores"] == 1


def test_held_and_delayed_requests_are_carried_out_later(cluster, api, vm):
    with cluster.hold_requests("PUT", "*/config") as rule:
        with pytest.raises(requests.ReadTimeout):
            api.put(f"{api.base}{vm}/config", {"cores": 2}, timeout=(20, 0.05))
        eventually(lambda: rule.fired)
        assert cluster.guest(8000).config["cores"] == 1
    eventually(lambda: cluster.guest(8000).config["cores"] == 2)
    cluster.delay("GET", "/version", 60)
    with pytest.raises(requests.ReadTimeout):
        api.get(f"{api.base}/version", timeout=(20, 0.05))
