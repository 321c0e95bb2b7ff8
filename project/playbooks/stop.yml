---
- name: Stop VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Stop VMs
          tenure.pve.vm:
            operation: stop
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
