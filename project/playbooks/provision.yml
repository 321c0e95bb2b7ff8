---
- name: Run the site's provisioning steps on VMs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the operation, and report a failure in the stats
      block:
        - name: Run the site's provisioning steps on VMs
          tenure.pve.vm:
            operation: provision
      rescue:
        - name: Publish the failure
          ansible.builtin.import_tasks: tasks/failure.yml
