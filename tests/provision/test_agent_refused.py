def test_a_403_of_the_guest_agent_ends_the_wait_at_once_and_names_the_privilege(lab):
    lab.cluster.revoke("VM.GuestAgent.Audit")
    options = ("--network", "dev", "--ip", "dhcp", "--agent", "--wait", "--timeout", 3)

    result = lab.cli("create", "web1", *options, "--json")

    assert (result.status, result.json["error"]["code"]) == (1, "missing_privilege")
    assert "VM.GuestAgent.Audit" in result.stderr
    assert sum("/agent/" in request.path for request in lab.cluster.requests) == 1
    assert lab.guest("web1").status == "running"
    assert lab.cli("list").status == 0
