---
- name: Bring VMs back from the trash
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Bring VMs back from the trash
          tenure.pve.vm:
            operation: undelete
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
