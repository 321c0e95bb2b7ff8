---
- name: Bring VMs back from the trash
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Bring VMs back from the trash
          tenure.pve.vm:
            operation: undelete
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
