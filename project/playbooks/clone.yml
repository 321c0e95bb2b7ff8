---
- name: Clone a VM
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Clone a VM
          tenure.pve.vm:
            operation: clone
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
