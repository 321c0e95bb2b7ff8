---
- name: Converge
  hosts: all
  gather_facts: false
  tasks:
    - name: Put your role here
      ansible.builtin.copy:
        dest: /tmp/converged
        content: "{{ inventory_hostname }}"
        mode: "0644"
