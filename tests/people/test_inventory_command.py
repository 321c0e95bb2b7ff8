from tests.people.conftest import row, set_people


def test_the_inventory_in_a_container_gets_the_people_file(lab, image):
    set_people(lab, row("dora"), runner={"engine": "podman", "image": image})
    lab.create("dora", "web1")

    result = lab.cli("inventory", "--list", user="dora")

    assert result.status == 0, result.stderr
    assert result.json["owner_dora"] == {"hosts": ["web1"]}
