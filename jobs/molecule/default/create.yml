---
- name: Create the instances
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Have each VM, and wait until SSH answers
      tenure.pve.vm:
        vms: "{{ molecule_yml.platforms }}"
        wait: true
      register: made

    - name: Tell Molecule how to reach them
      ansible.builtin.copy:
        dest: "{{ molecule_instance_config }}"
        mode: "0600"
        content: |
          {% for vm in made.vms %}
          - {{ {'instance': vm.name, 'address': vm.ip, 'port': vm.ssh_port, 'user': vm.login} | to_json }}
          {% endfor %}
