---
- name: End shares
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: End shares
          tenure.pve.vm:
            operation: unshare
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
