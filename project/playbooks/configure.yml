---
- name: Change VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Change VMs
          tenure.pve.vm:
            operation: configure
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
