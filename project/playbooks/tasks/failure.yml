---
# Only after a failure: on success the action sets the stats itself, which spares every job a task.
- name: Publish the failure
  ansible.builtin.set_stats:
    data: "{{ ansible_failed_result.stats | default({}) }}"
    aggregate: false

- name: End as failed
  ansible.builtin.fail:
    msg: "{{ ansible_failed_result.msg | default('The job failed.') }}"
