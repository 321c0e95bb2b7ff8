---
- name: Run the site's steps on VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Act, and publish a failure too
      block:
        - name: Run the site's steps on VMs
          tenure.pve.vm:
            operation: provision
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
