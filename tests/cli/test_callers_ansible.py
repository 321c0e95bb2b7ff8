import json


def test_a_job_ignores_the_callers_ansible_settings(lab):
    (lab.folder / ".ansible.cfg").write_text("[defaults]\nstrategy = absent\n")
    settings = {
        "HOME": str(lab.folder),
        "ANSIBLE_STDOUT_CALLBACK": "yaml",
        "ORIGINAL_STDOUT_CALLBACK": "yaml",
        "ANSIBLE_CALLBACK_PLUGINS": "/of-the-shell/plugins",
        "AWX_LIB_DIRECTORY": "/of-the-shell/library",
        "AWX_ISOLATED_DATA_DIR": "/of-the-shell/data",
        "ANSIBLE_CACHE_PLUGIN": "absent",
        "ANSIBLE_STRATEGY": "absent",
        "ANSIBLE_HOST_KEY_CHECKING": "of-the-shell",
    }

    result = lab.process("create", "web1", env=settings)

    assert result.status == 0, result.stderr
    assert lab.guest("web1").status == "running"
    (command,) = lab.state_dir.rglob("command")
    assert "of-the-shell" not in json.dumps(json.loads(command.read_text())["env"])
