---
- name: Delete VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Delete VMs
          tenure.pve.vm:
            operation: delete
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
