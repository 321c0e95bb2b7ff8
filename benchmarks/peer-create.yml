---
- name: Clone, configure and start, with a host for each VM
  hosts: all
  gather_facts: false
  module_defaults:
    community.proxmox.proxmox_kvm: "{{ login }}"
  tasks:
    - name: Clone
      community.proxmox.proxmox_kvm:
        node: pve1
        clone: debian-13
        vmid: 9000
        newid: "{{ vmid }}"
        name: "{{ inventory_hostname }}"
        pool: tenure
        full: false
        format: unspecified

    - name: Configure
      community.proxmox.proxmox_kvm:
        node: pve1
        vmid: "{{ vmid }}"
        update: true
        cores: 2
        memory: 2048
        ciuser: debian
        sshkeys: "{{ public_key }}"
        ipconfig: {ipconfig0: "ip={{ address }}/16"}

    - name: Start
      community.proxmox.proxmox_kvm:
        node: pve1
        vmid: "{{ vmid }}"
        state: started
