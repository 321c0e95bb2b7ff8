---
- name: Transfer VMs, or answer an offer
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Transfer VMs, or answer an offer
          tenure.pve.vm:
            operation: transfer
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
