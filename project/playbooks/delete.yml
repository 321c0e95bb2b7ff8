---
- name: Delete VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish the outcome either way
      block:
        - name: Delete VMs
          tenure.pve.vm:
            operation: delete
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
