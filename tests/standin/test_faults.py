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
