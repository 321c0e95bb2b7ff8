---
# A cloud-init clone with every field. `owner`, `gateway` and `options` are for admins.
name: every-field
vms:
  - name: app1.example.org
    image: debian-13
    owner: alice
    team: web
    lease: 30d
    power: running
    provision: []

    vmid: 8500
    node: pve2
    storage: ceph
    full: true

    size: small
    cores: 2
    sockets: 2
    vcpus: 3
    memory: 4G
    balloon: 2G
    disk: 30G
    disks:
      - {size: 10G, storage: local-lvm, bus: virtio, cache: writeback}
      - 5G

    network: dev
    ip: 192.0.2.77
    gateway: 192.0.2.254
    firewall: true
    nameserver: [192.0.2.53, 192.0.2.54]
    searchdomain: example.org

    user: deploy
    # Better kept out of version control, with password_file.
    password: change-me-at-first-login
    ssh_keys:
      - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIETD71g9MRwSPBVqZX7M2gPm3VKHzifyQYttmuj4gZo6

    agent: true
    boot: scsi0,net0
    vga: serial0
    onboot: true
    tags: [app, prod]
    notes: Serves the shop.
    meta: {service: shop, instance: prod, component: app}
    options:
      cicustom: vendor=local:snippets/vendor.yml
      serial0: socket
      cpu: host
