# Prometheus alert rules. docs/guides/when-an-alert-fires.md says what to do about each.
# They take each deployment of Stoker to be one scrape job, whose name starts with "stoker".
groups:
  - name: stoker
    rules:
      - alert: StokerDown
        expr: up{job=~"stoker.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: StokerStalled
        expr: max by (job, instance) (stoker_stuck_tasks > 0 or stoker_server_failing > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Work has stalled on {{ $labels.instance }}; its /healthz says why."

      - alert: StokerKeyspaceHeld
        expr: max by (job, keyspace) (stoker_held) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No value is written to {{ $labels.keyspace }}, since its entries are not as configured."

      # Not the lag, which a follower that never started does not have.
      - alert: StokerFollowerBehind
        expr: max by (job, keyspace) (stoker_follow_behind) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Committed changes are late in reaching {{ $labels.keyspace }}; `stoker status` says why."

      - alert: StokerProblem
        expr: max by (job, keyspace) (stoker_problems) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "stoker status has listed a problem for an hour."

      - alert: StokerHitRateLow
        expr: |
          sum by (job) (rate(stoker_app_lookups_total{result="hit"}[5m]))
            / (sum by (job) (rate(stoker_app_lookups_total[5m])) >= 20) < 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the apps' lookups hit."

      # A filter is sized to meet its target, so its rate lies on either side. The daemon rebuilds at 1.5 times.
      - alert: StokerFilterErrorHigh
        expr: |
          (
            max by (job, keyspace) (stoker_filter_false_positive_ratio)
              > 1.5 * max by (job, keyspace) (stoker_filter_target_ratio)
          ) or (
            sum by (job, keyspace) (increase(stoker_client_filter_false_positives_total[15m]))
              / (sum by (job, keyspace) (
                  increase(stoker_client_filter_false_positives_total[15m]) + increase(stoker_client_filter_rejections_total[15m])
                ) >= 5000)
              > 1.5 * max by (job, keyspace) (stoker_filter_target_ratio)
          )
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The filter of {{ $labels.keyspace }} passes {{ $value | humanizePercentage }} of the ids that do not exist."

      - alert: StokerFilterUnusable
        expr: max by (job, keyspace) (stoker_filter_usable) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The filter of {{ $labels.keyspace }} is not in order; `stoker status` says why."

      - alert: StokerLockWaitHigh
        expr: histogram_quantile(0.95, sum by (job, keyspace, le) (rate(stoker_client_lock_wait_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the waits for a lock of {{ $labels.keyspace }} take more than 100 ms."

      - alert: StokerLockHeldTooLong
        expr: max by (job, keyspace) (stoker_long_locks) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Locks of {{ $labels.keyspace }} are held too long; `stoker status` names them."

      - alert: StokerEntriesOverdue
        expr: max by (job, keyspace) (stoker_overdue_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Entries of {{ $labels.keyspace }} are overdue by up to {{ $value | humanizeDuration }}."

      # A long prewarm is due until it ends, and is not missed while it moves.
      - alert: StokerPrewarmMissed
        expr: |
          max by (job, keyspace) (
            (stoker_job_due{kind="prewarm"} == 1 unless delta(stoker_job_progress_ids[5m]) > 0)
              or stoker_job_failed{kind="prewarm"} == 1
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The prewarm of {{ $labels.keyspace }} has failed, or is due and does not move."

      # Twenty times an even spread over the TTL. A prewarm with the default jitter gives ten.
      - alert: StokerExpiryAvalanche
        expr: |
          max by (job, keyspace) (
            stoker_peak_expiries > 1000 > 20 * sum without (form) (stoker_entries) / stoker_ttl_seconds
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} entries of {{ $labels.keyspace }} are to expire in the same second."

      # It fires for an hour, since the repair may be over between two scrapes while its cause stays.
      - alert: StokerChangesMissed
        expr: max by (job, keyspace) (stoker_audit_unexplained_entries) > 0
        labels: {severity: warning}
        annotations:
          summary: "In the last hour {{ $value }} entries of {{ $labels.keyspace }} were wrong, and no change explains them."

      - alert: StokerEntriesWrong
        expr: |
          max by (job, keyspace) (stoker_audit_consistent_ratio) < 0.99
            or max by (job, keyspace) (stoker_audit_rejected_keys) > 0
        labels: {severity: warning}
        annotations:
          summary: "The last audit of {{ $labels.keyspace }} found entries unlike their rows, or real keys that the filter rejects."
