# Example alerts on `tenure metrics`. docs/admin/monitoring.md has the steps.
groups:
  - name: tenure
    rules:
      - alert: TenureMetricsMissing
        expr: absent(tenure_vms)
        for: 30m
        annotations:
          summary: Prometheus gets no metrics from tenure.
      - alert: TenureReapIsNotRunning
        expr: time() - tenure_last_reap_timestamp_seconds > 26 * 3600
        annotations:
          summary: No lease has been enforced for over a day. Check the timer of `tenure reap`.
      - alert: TenureReconcileIsNotRunning
        expr: time() - tenure_last_reconcile_timestamp_seconds > 26 * 3600
        annotations:
          summary: Nothing has looked for drift for over a day. Check the timer of `tenure reconcile`.
      - alert: TenureVmNeedsAnAdmin
        expr: tenure_vms{state=~"stuck|lost"} > 0
        for: 1h
        annotations:
          summary: "{{ $value }} VMs are {{ $labels.state }}. `tenure reconcile` says what to do."
      - alert: TenureJobsAreFailing
        expr: sum(increase(tenure_jobs_failed_total[1h])) > 3
        annotations:
          summary: More than three jobs have failed in an hour. See `tenure jobs`.
      - alert: TenureTeamIsNearItsQuota
        expr: tenure_quota_used_memory_bytes{kind="team"} > 0.9 * tenure_quota_allowed_memory_bytes
        for: 1d
        annotations:
          summary: "The team {{ $labels.name }} uses over 90% of its memory quota."
