---
- name: Create VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Create VMs
          tenure.pve.vm:
            operation: create
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
