---
- name: Accept offered VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Accept offered VMs
          tenure.pve.vm:
            operation: transfer
            accept: true
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
