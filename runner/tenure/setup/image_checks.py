"""The checks of `doctor` on a site's images. The planner of `create` decides whether one works."""

import secrets
from collections.abc import Iterator, Sequence

from tenure.errors import RefusedError, TenureError
from tenure.lifecycle.config_diff import cloud_init_slot
from tenure.lifecycle.context import Context
from tenure.lifecycle.operations.create import plan_new
from tenure.lifecycle.planning.allocator import Allocator
from tenure.lifecycle.planning.cluster_cache import ClusterCache
from tenure.lifecycle.planning.image_sources import IncompleteImageError
from tenure.lifecycle.planning.plan import VmPlan
from tenure.lifecycle.planning.planning import Planning
from tenure.lifecycle.planning.template_checks import (
    freeze_warnings,
    hidden_snippets,
    snippet_warnings,
)
from tenure.model.job_request import JobRequest
from tenure.model.validation import validate
from tenure.proxmox.guest import Guest
from tenure.proxmox.privileges import pveum
from tenure.setup.findings import Finding, failure, ok, warning

# The checks of privileges and storages report these too, and with the line that fixes them.
_ALSO_FOUND_BY_OTHER_CHECKS = ("missing_privilege", "unknown_storage", "unknown_node")


class ImageChecks:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._site = context.site
        self._cluster = ClusterCache(context)

    def check(
        self, name: str, templates: Sequence[Guest], *, cluster_is_faulty: bool
    ) -> Iterator[Finding]:
        """An image passes only if a create from it can be planned, and nothing else is wrong."""
        found = [each for template in templates for each in self._check_template(name, template)]
        try:
            vm = self._plan(name).after
        except TenureError as error:
            if not (cluster_is_faulty and error.code in _ALSO_FOUND_BY_OTHER_CHECKS):
                found.insert(0, _from_refusal(name, error))
        else:
            if not found and not cluster_is_faulty:
                image = self._site.images[name]
                source = f"template {image.template}" if image.template else image.iso
                found.append(ok("images", f"{name}: {source or image.ostemplate} on {vm.node}"))
        yield from found

    def _plan(self, image: str) -> VmPlan:
        """The caller's quota says nothing about the image, so it is left out."""
        permissions, site = self._context.permissions, self._site
        names = (site.defaults.network, *site.networks)
        usable = (n for n in names if n and permissions.may_join_network(n, permissions.user))
        fields = {"name": f"doctor-{secrets.token_hex(4)}", "image": image}
        request = fields | {"network": next(usable, None)}
        job_request = validate(JobRequest, {"operation": "create", "vms": [request]})
        with self._context.ledger.read() as db:
            planning = Planning(self._context, self._cluster, db, job_request)
            return plan_new(planning, Allocator(planning), job_request.vms[0], permissions.user)

    def _check_template(self, name: str, template: Guest) -> Iterator[Finding]:
        """What does not stop a create, or not in its plan, but an admin should know."""
        vmid = template.ref.vmid
        subject = f"{name}: template {vmid}"
        on_its_node = f"As root on {template.ref.node}, run:"
        if lock := template.text("lock"):
            message = f"{subject} is locked ({lock}), and cannot be cloned until that ends."
            hint = f"Wait for its task. If none is running: {on_its_node}"
            yield warning("images", message, hint, f"qm unlock {vmid}")
        if not template.has_cloud_init:
            drive = f"--{cloud_init_slot(template)} {template.main_storage or 'STORAGE'}:cloudinit"
            message = f"{subject} has no cloud-init drive, so it may ignore keys and addresses."
            hint = f"Make sure that cloud-init is installed in it. {on_its_node}"
            yield warning("images", message, hint, f"qm set {vmid} {drive}")
        networks = self._site.networks.values()
        on_dhcp = not networks or not all(network.subnet for network in networks)
        if on_dhcp and not (template.agent_enabled or self._site.defaults.agent):
            message = f"{subject} has no guest agent, so a DHCP address stays unknown."
            hint = f"Make sure that qemu-guest-agent is installed in it. {on_its_node}"
            yield warning("images", message, hint, f"qm set {vmid} --agent 1")
        if template.text("cipassword"):
            message = f"{subject} has a password, which every clone inherits."
            yield warning("images", message, on_its_node, f"qm set {vmid} --delete cipassword")
        options = (self._site.defaults.options or {}) | (self._site.images[name].options or {})
        for message in snippet_warnings(template, options):
            hint = "Move the snippet's content to vendor data."
            yield warning("images", f"{name}: {message}", hint)
        for message in freeze_warnings(template, options):
            yield warning(
                "images", f"{name}: {message}", on_its_node, f"qm set {vmid} --delete freeze"
            )
        for volume in hidden_snippets(self._cluster, template, options):
            message = f"{subject} cannot start without {volume}, which the token cannot see."
            hint = f"Check that it is there, or try `tenure doctor --exercise`. {on_its_node}"
            line = f"pvesm list {volume.partition(':')[0]} --content snippets"
            yield warning("images", message, hint, line)
        listed = self._cluster.listing().guests.get(vmid)
        if listed and listed.pool and listed.pool == self._site.proxmox.pool:
            message = f"{subject} is in the pool {listed.pool}, where the token could delete it."
            line = pveum("pool", "modify", listed.pool, "--vms", str(vmid), "--delete", "1")
            yield warning("images", message, "As root on a node, run:", line)


def _from_refusal(name: str, error: TenureError) -> Finding:
    """A limit that holds, or a node that is down, is no fault of the image."""
    may_still_work = isinstance(error, RefusedError | IncompleteImageError)
    if (may_still_work and error.code != "wrong_node") or error.code == "node_offline":
        return warning(
            "images",
            f"{name}: `tenure create` with no options would fail. {error.message}",
            error.hint,
        )
    hint = error.hint
    if error.code == "no_template":
        hint = f"Correct images.{name}, or convert a VM to a template with `qm template VMID`."
    return failure("images", f"{name}: {error.message}", hint)
