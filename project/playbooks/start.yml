---
- name: Start VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Start VMs
          tenure.pve.vm:
            operation: start
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
