import pytest

from tenure.errors import InvalidError
from tenure.model.variables import SURVEY_FIELDS, read_job_request
from tests.support.lab import public_key


def asked(operation, **variables):
    (request,) = read_job_request({"operation": operation}, variables).vms
    return request.given()


@pytest.mark.parametrize("as_sent", [int, str])
def test_survey_names_fill_a_request_with_numbers_as_numbers_or_text(as_sent):
    numbers = {"vmid": 8001, "base_image": 9000, "cores": 2, "memory": 2048}
    key = public_key("alice")

    request = asked(
        "create",
        **{name: as_sent(number) for name, number in numbers.items()},
        vm_name=" Web1 ",
        username="al",
        publickey=f"{key} al@home\r\n",
        ip_address="127.60.0.60",
        full=False,
        provision=["zabbix"],
    )

    assert request == {
        "name": "web1",
        "vmid": 8001,
        "image": "9000",
        "cores": 2,
        "memory": 2048,
        "user": "al",
        "ssh_keys": (key,),
        "ip": "127.60.0.60",
        "full": False,
        "provision": ("zabbix",),
    }


@pytest.mark.parametrize("nothing", ["", " ", 0, "0", None, []])
def test_empty_or_zero_is_not_given(nothing):
    answers = dict.fromkeys(SURVEY_FIELDS, nothing) | {"vm_name": "web1"}

    assert asked("configure", **answers) == {"name": "web1"}


def test_a_survey_with_neither_name_nor_vmid_is_told_what_to_give():
    with pytest.raises(InvalidError, match=r"No VM is named\. Give its name"):
        asked("configure", vm_name="", vmid=0, cores=2)


def test_digits_for_a_name_mean_a_vmid_except_for_a_new_vm():
    assert asked("stop", vm_name="8001") == {"vmid": 8001}
    with pytest.raises(InvalidError, match="not a VM name"):
        asked("create", vm_name="8001")


@pytest.mark.parametrize(
    ("arguments", "variables"),
    [
        ({"operation": "stop"}, {"vm_name": "a", "tenure_vms": [{"name": "b"}]}),
        ({"operation": "stop", "state": "absent"}, {"vm_name": "a"}),
    ],
)
def test_a_missing_or_doubtful_request_is_bad_input(arguments, variables):
    with pytest.raises(InvalidError):
        read_job_request(arguments, variables)


def test_survey_names_beside_a_list_of_vms_are_named_in_an_error():
    with pytest.raises(InvalidError, match="size, lease"):
        asked("create", tenure_vms=[{"name": "a"}], size="large", lease="3d", cores=0)


@pytest.mark.parametrize(
    ("operation", "own"), [("reap", {}), ("reconcile", {}), ("destroy", {"tenure_batch": "lab"})]
)
def test_an_operation_without_a_survey_ignores_its_names(operation, own):
    assert read_job_request({"operation": operation}, own | {"size": "large"}).vms == ()


@pytest.mark.parametrize(("name", "advice"), [("disk", "tenure_vms"), ("image", "base_image")])
def test_a_field_that_is_no_survey_name_is_refused_and_not_dropped(name, advice):
    with pytest.raises(InvalidError, match=advice):
        read_job_request({"operation": "create"}, {"vm_name": "web1"}, [name, "vm_name"])


def test_a_field_beside_a_typed_list_is_refused_too():
    with pytest.raises(InvalidError, match="entry of tenure_vms"):
        read_job_request(
            {"operation": "create"}, {"tenure_vms": [{"name": "a"}]}, ["image", "tenure_vms"]
        )


def test_a_play_may_fill_a_request_from_extra_vars_of_its_own():
    for variables in (
        {"vm_name": "web1", "base_image": "alpine"},
        {"tenure_vms": [{"name": "web1", "image": "alpine"}]},
    ):
        assert (
            read_job_request({"operation": "create"}, variables, ["image"]).vms[0].image == "alpine"
        )
