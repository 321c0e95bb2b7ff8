---
- name: Decline offered VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Decline offered VMs
          tenure.pve.vm:
            operation: transfer
            decline: true
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
