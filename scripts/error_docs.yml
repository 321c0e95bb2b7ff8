---
# The words of docs/errors.md. Run `make docs` after a change here or to an error's code.
introduction: |
  # Error codes

  <!-- `make docs` writes this page from the source and scripts/error_docs.yml. -->

  Every error has a `code` for programs, a `message` that says what happened, and often a `hint` that
  says what to do. Add `--json` to a command to see the code. Scripts should test the code, because the
  wording may change.

  `invalid` means that the input or the set-up is wrong, and `refused` means that the site's policy does not
  allow the request. Both also mean that nothing was changed. So a job that has already changed something,
  or that has errors of several statuses, ends as `failed` (1) with any of these codes.

sections:
  Commands and input files:
    bad_encoding: A file is not UTF-8 text.
    bad_path: A path has a character that cannot be used in a mount, an API request or `authorized_keys`.
    bad_value: A flag, variable or key has a wrong value, or is missing or unknown. The message names it.
    bad_yaml: A YAML file cannot be parsed, is empty, or uses a feature that tenure does not support.
    cancelled: The command or the job was interrupted, for example with Ctrl-C.
    declined: You did not confirm when tenure asked.
    empty_batch: The batch file lists no VMs.
    exists: A VM of that name exists with other settings, or `init` would overwrite a file.
    needs_confirmation: The change must be confirmed, and there is no terminal to ask on. Add `--yes`.
    too_large: A file, an input or a command is over its size limit.
    too_many_deletions: "`--prune` would delete more VMs than `--max-delete` allows."
    too_many_vms: The batch has more VMs than one job may have.
    unreadable_file: A file does not exist or cannot be read.
    unwritable: A file or a folder cannot be written.
    usage: The command line is wrong. See the command's `--help`.

  Set-up:
    bad_ca_file: The CA file has no PEM certificate.
    bad_secret: A secret is empty, too short, or has more than one line or an invalid character.
    checks_failed: "`tenure doctor` found a problem."
    demo_failed: A command in `tenure demo` did not end as expected.
    needs_token: "`tenure init` needs the secret of the API token."
    no_secret: The site has no secret for Proxmox, or none for provisioning.
    no_site_file: No site file was found. Run `tenure init`, or give `--config`.
    old_proxmox: The Proxmox VE version is too old for tenure.
    stand_in_ended: The demo's stand-in cluster stopped or could not start.

  Users and permissions:
    bad_user: The user name is not valid.
    gate: The [SSH gate](gate.md) does not allow this command, option or file.
    image_not_allowed: The owner may not use that image.
    input_timeout: The SSH gate waited too long for input.
    network_not_allowed: The owner may not use that network.
    no_account: The process runs with a uid that has no account name.
    no_identity: tenure cannot tell who is running the job, or does not trust the name that it was given.
    no_keys: No user has an SSH key, so nobody could use the SSH gate.
    node_not_allowed: The site file does not allow that node.
    not_admin: Only an admin may do this. Admin rights do not apply through the SSH gate.
    not_in_team: The user is not a member of the team that this request needs.
    not_manager: The VM is managed for a team, and only a manager of that team may do this.
    not_under_awx: An AWX job may not use this field or option.
    reserved_notes: The notes contain an `ansible` block or a tenure marker. Use `--meta` for metadata.
    scheduler_only: The AWX credential for schedules may only run `reap` and `reconcile`.
    service_not_allowed: The owner may not add a VM to that inventory service.
    shared_key: Two users have the same SSH key, so the SSH gate cannot tell them apart.
    size_not_allowed: The owner may not use that size.
    storage_not_allowed: The site file does not allow that storage.
    unknown_user: The name is not one of the site's users, or its row in the people file is wrong.

  Quotas, leases and limits:
    addresses_held: Your trashed and lost VMs hold too many of the network's addresses.
    expired: The VM's lease has ended. Renew it first.
    lease_too_long: The lease is longer than the site allows, or the VM has reached its maximum lifetime.
    over_limit: One VM would be outside the site's limits on its size or its number of snapshots.
    over_quota: The request would exceed the quota of a user or a team.
    too_many_jobs: You have too many jobs running, or have run too many in one hour.
    too_many_offers: The receiver has too many open offers.
    too_many_shares: The VM is already shared with the maximum number of people.
    too_often: You have had too many consoles, sign-in links and sign-ins in one hour.
    trash_full: The trash has more VMs than the quota allows. Destroy some with `tenure delete --now`.

  Creating a VM:
    address_taken: The IP address is already in use.
    name_taken: Another VM already has that name.
    no_address_left: The network's range has no free address.
    no_image: The request names no VM image, or the container image for jobs is missing (`tenure ee build`).
    no_room: No node has enough free memory.
    no_such_file: The node does not have the ISO or the container template.
    no_template: The template is missing, is hidden from the token, or is not a VM template.
    no_vmid_left: The site's range has no free VMID.
    too_many_cores: The VM would have more cores than the node has.
    unknown_image: The site file has no image of that name.
    unknown_network: The site file has no network of that name.
    unknown_node: The cluster has no node of that name.
    unknown_size: The site file has no size of that name.
    unknown_storage: The node has no suitable storage of that name that the token may use.
    unusable_template: The template has a device or a setting that prevents tenure from cloning it.
    vmid_taken: The VMID is already in use, or the guest to adopt already has another owner.
    wrong_node: The template cannot be cloned to that node, because local storage is involved.

  Changing a VM:
    ambiguous_name: Several VMs have that name. Give the VMID.
    cannot_clone: This VM cannot be cloned, or not in its current state. The message says why.
    cannot_rebuild: This VM cannot be rebuilt, or not from that image. The message says why.
    deleting: The VM is being deleted.
    foreign_disk: The disk to remove belongs to another guest.
    has_snapshots: The VM has snapshots that prevent a rebuild or the removal of a disk.
    in_batch: A VM that belongs to a batch cannot be renamed.
    needs_restart: The disk cannot be removed while the VM runs. Stop the VM, or allow the restart.
    no_cloud_init: tenure cannot set a login, a password or keys in this VM through cloud-init.
    no_fingerprint: The guest has no UUID or MAC address by which tenure could recognize it later.
    no_snapshots: The storage or the format of a disk does not support snapshots.
    no_such_guest: The token sees no Proxmox guest that matches what you asked to adopt.
    no_such_snapshot: The VM has no snapshot of that name.
    no_such_vm: You have no such VM, or it is only shared with you and you may not do this to it.
    not_active: Only an active VM can be offered to someone.
    not_an_extra_disk: The slot to remove holds the boot disk, or no disk.
    not_offered: The VM is not offered to you.
    not_running: The VM is stopped or paused, and must be running for this.
    not_trashed: The VM to restore is not in the trash.
    other_fingerprint: After a rollback to that snapshot, tenure would no longer recognize the guest.
    protected: The guest has Proxmox's protection flag, so it cannot be deleted.
    restart_first: An earlier change of the VM's address is still pending. Restart the VM first.
    template: The guest is a Proxmox template, and tenure does not manage templates.
    template_does_not_fit: The image's template needs other virtual hardware than the VM to rebuild has.
    trashed: The VM is in the trash. Restore it with `tenure undelete`.
    unchangeable: This setting cannot be changed on this VM. The message says why.

  Jobs and recovery:
    busy: Another job is working on the VM or did not finish, or the portal is still calculating a report.
    claim_lost: Another job took over, because this one stopped responding or an admin stopped its VM.
    clock_differs: The clocks of this host and the cluster differ too much for `reap` to run safely.
    half_deleted: A delete was interrupted, and the disks may be gone. Delete the VM again.
    interrupted: The job ended before it had finished. Run it again, or run `tenure reconcile`.
    job_used: "`TENURE_JOB` does not name a job that is waiting to run. Each job runs only once."
    kept: A safety check stopped tenure from destroying a VM or a disk. The message says which check.
    lost: The VM is in the ledger, but its guest is gone, or another guest has its VMID.
    no_such_job: You have no job with that ID.
    notice_failed: A notice could not be delivered to a user.
    plan_changed: The VM changed after the plan was made. Run the command again.
    revived: The guest of a lost VM is back, so the delete did nothing. Repeat it to destroy the guest.
    storage_busy: The job waited too long for other clones or deletes on the same storage.
    stuck: A create left an unfinished guest that an admin must remove. See [recovery](recovery.md).
    unclear: A guest has the VM's VMID, but tenure cannot check that it is the same machine.
    unsealed: The job has ended, but its artifacts could not be recorded in the audit. Run `tenure reconcile`.
    wrong_job: The playbook does not match the job that the `tenure` command started.

  The Proxmox cluster:
    locked: The guest is locked in Proxmox, for example by a backup, or is hibernated.
    login_failed: Proxmox rejects the token or the password.
    missing_privilege: The token lacks a privilege. `tenure doctor` prints the command that grants it.
    no_answer: Proxmox did not answer in time. The request may have been carried out.
    no_cluster_identity: The cluster does not show its certificate authority, so there is nothing to rebind.
    no_effect: Proxmox accepted a change, but the guest does not show it.
    no_quorum: The cluster has no quorum.
    node_offline: A node that the request needs is offline.
    not_proxmox: The URL answers, but not as the Proxmox API does.
    proxmox: Proxmox rejected a request, or a task failed. The message has Proxmox's own text.
    unreachable: The cluster or one of its nodes cannot be reached.
    untrusted_certificate: The cluster's certificate does not match the CA or the fingerprint, or was not confirmed.
    wrong_cluster: The ledger belongs to another cluster than the one at `proxmox.url`.

  The ledger:
    audit_damaged: A row of the [audit](audit.md) is missing or was changed. Run `tenure audit verify`.
    bad_ledger: The ledger's URL is not valid, or this kind of ledger cannot be moved.
    file_exists: The file for the backup already exists.
    ledger_busy: A running job prevents this use of the ledger. Try again when it has ended.
    ledger_missing: The site had a ledger, and it is not there now. Restore it from a backup.
    ledger_not_empty: The database that you want to move the ledger to already has one.
    ledger_on_nfs: The SQLite ledger is on a network file system, where its locks are not reliable.
    ledger_retired: The ledger has moved to another database. Update `ledger` in the site file.
    ledger_too_new: A newer version of tenure wrote the ledger. Upgrade tenure.
    ledger_too_old: The shared ledger has an older format. An admin must run `tenure ledger upgrade`.
    ledger_unavailable: The ledger cannot be read or written, for example because its disk is full.
    sqlite_under_awx: AWX needs a PostgreSQL ledger, because a SQLite file would be lost when the job ends.
    state_not_mounted: The SQLite ledger is inside the container, and would be lost when the container ends.

  The container engine and its image:
    bad_build_file: A file for the image's build is missing or not valid.
    bad_context: The folder for the build context cannot be written, or holds other files.
    bad_image_name: The name of the container image is not valid.
    bad_mount: A path to mount does not exist, or would show the site's secrets or state to a playbook.
    build_failed: The image or its build context could not be built.
    build_tls: The build does not trust the certificate of the package index or of your proxy.
    container_stuck: A job's container could not be stopped.
    engine_missing: podman or Docker is not installed.
    engine_unusable: podman or Docker is installed, but does not work for this account or cannot run a job.
    no_base_image: The base image is not on this host, and cannot be pulled.
    no_emulator: This host cannot run programs for the platform that you want to build for.
    not_in_image: This command is not available inside tenure's image. Run it on the host.
    push_failed: The image was built, but could not be pushed to the registry.
    stale_image: The image has another version of tenure. Run `tenure ee build`.

  SSH, provisioning, playbooks and the inventory:
    bad_inventory: The inventory file has a wrong option, or lacks the cluster or the login.
    host_key_changed: The VM's SSH host key is not the one that tenure recorded.
    inventory_failed: "`ansible-inventory` failed. The message has its error."
    key_denied: The VM does not accept its provisioning key.
    keys_not_written: "`authorized_keys` could not be written inside the VM."
    no_address: The VM uses DHCP, and its address is not known.
    no_file: The SSH key file for `tenure play` cannot be read.
    no_ssh: The VM runs, but SSH did not answer in time.
    no_ssh_client: "`ssh` is not installed."
    no_step: The request names no provisioning step to run.
    not_ready: SSH answers, but the VM was not ready in time, for example because cloud-init still runs.
    play_failed: Your playbook failed, or asked for input, which a job cannot give.
    readdressed: The VM's address was changed in Proxmox. An admin can run `tenure reconcile`.
    sees_nothing: The inventory's login sees no guests. It probably lacks `VM.Audit`.
    step_failed: A provisioning step failed. The VM is kept.
    stray_variables: Provisioning is refused if you pass an extra var that is not tenure's.
    unknown_step: The site file has no provisioning step of that name.

  Consoles:
    console_failed: Proxmox, or a proxy in front of it, refused the connection to the console.
    console_lapsed: The console was closed, because its process was killed or suspended.
    console_unchecked: The console was closed, because tenure could not check that you may still use it.
    no_serial_port: The VM has no serial port, which a text console needs.
    no_terminal: "`tenure console` needs a terminal. Through the SSH gate, use `ssh -t`."
    proxmox_too_old: This Proxmox version cannot open a text console for an API token.
    signed_out: The console was closed, because your portal session ended.
    too_many_consoles: You, or all users together, have the maximum number of consoles open.

  The portal:
    bad_link: The sign-in link was already used, or has expired.
    cannot_listen: The portal cannot listen on that address and port.
    email_not_verified: The OpenID provider has not verified your e-mail address.
    needs_https: The portal listens on a public address, so `portal.url` must start with `https://`.
    no_claim: The OpenID provider did not send the claim that `portal.oidc.user_claim` names.
    no_portal: The portal's address is not known yet. Run `tenure serve`, or set `portal.url`.
    no_portal_extra: The Python packages for the portal are not installed.
    nothing_to_do: The form's change was no longer needed, so no job ran.
    openid_failed: The OpenID provider did not answer.
    openid_refused: The OpenID provider did not sign you in, or its answer was not valid.
    other_identity: The user name is linked to another OpenID account, or the site no longer uses that provider.
    own_link_only: You can get a sign-in link only for yourself, from a shell or through the SSH gate.
    page_outdated: The VM was deleted, restored, replaced or transferred after the page was loaded.
    too_many: The portal has too many requests, jobs or failed sign-ins. Try again later.
