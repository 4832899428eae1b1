# Run with `make test-alerts`. Each alert has a series that fires it beside some that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a daemon that is down, and not other targets
    interval: 1m
    input_series:
      - {series: 'up{job="stoker", instance="a"}', values: '1 0x10'}
      - {series: 'up{job="stoker", instance="restarted"}', values: '1 0 1x10'}
      - {series: 'up{job="node", instance="a"}', values: '0x10'}
    alert_rule_test:
      - {alertname: StokerDown, eval_time: 2m}
      - alertname: StokerDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: stoker, instance: a}
            exp_annotations: {summary: "a does not answer scrapes."}

  - name: a stuck task or a failing server
    interval: 1m
    input_series:
      - {series: 'stoker_stuck_tasks{instance="a"}', values: '0 1x5'}
      - {series: 'stoker_stuck_tasks{instance="b"}', values: '0x6'}
      - {series: 'stoker_stuck_tasks{instance="c"}', values: '0x6'}
      - {series: 'stoker_server_failing{instance="b", server="mysql"}', values: '0 1x5'}
      - {series: 'stoker_server_failing{instance="c", server="redis"}', values: '0 1 0x4'}
    alert_rule_test:
      - {alertname: StokerStalled, eval_time: 1m}
      - alertname: StokerStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "Work has stalled on a; its /healthz says why."}
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: "Work has stalled on b; its /healthz says why."}

  - name: a low hit rate over all instances, unless the cache is idle
    interval: 1m
    input_series:
      - {series: 'stoker_app_lookups_total{job="low", instance="a", result="hit"}', values: '0+7900x20'}
      - {series: 'stoker_app_lookups_total{job="low", instance="a", result="miss"}', values: '0+100x20'}
      - {series: 'stoker_app_lookups_total{job="low", instance="b", result="miss"}', values: '0+2000x20'}
      - {series: 'stoker_app_lookups_total{job="good", instance="a", result="hit"}', values: '0+8100x20'}
      - {series: 'stoker_app_lookups_total{job="good", instance="a", result="miss"}', values: '0+1900x20'}
      - {series: 'stoker_app_lookups_total{job="idle", instance="a", result="hit"}', values: '0+60x20'}
      - {series: 'stoker_app_lookups_total{job="idle", instance="a", result="miss"}', values: '0+600x20'}
    alert_rule_test:
      - {alertname: StokerHitRateLow, eval_time: 9m}
      - alertname: StokerHitRateLow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: low}
            exp_annotations: {summary: "Only 79% of the apps' lookups hit."}

  - name: a filter's estimated or observed error
    interval: 1m
    input_series:
      - {series: 'stoker_filter_target_ratio{keyspace="crowded"}', values: '0.01x45'}
      - {series: 'stoker_filter_false_positive_ratio{keyspace="crowded"}', values: '0.02x45'}
      - {series: 'stoker_client_filter_false_positives_total{keyspace="crowded"}', values: '0+0x45'}
      - {series: 'stoker_client_filter_rejections_total{keyspace="crowded"}', values: '0+0x45'}
      - {series: 'stoker_filter_target_ratio{keyspace="observed"}', values: '0.01x45'}
      - {series: 'stoker_filter_false_positive_ratio{keyspace="observed"}', values: '0.009x45'}
      - {series: 'stoker_client_filter_false_positives_total{keyspace="observed"}', values: '0+50x45'}
      - {series: 'stoker_client_filter_rejections_total{keyspace="observed"}', values: '0+950x45'}
      - {series: 'stoker_filter_target_ratio{keyspace="sound"}', values: '0.01x45'}
      - {series: 'stoker_filter_false_positive_ratio{keyspace="sound"}', values: '0.011x45'}
      - {series: 'stoker_client_filter_false_positives_total{keyspace="sound"}', values: '0+11x45'}
      - {series: 'stoker_client_filter_rejections_total{keyspace="sound"}', values: '0+989x45'}
      - {series: 'stoker_filter_target_ratio{keyspace="few"}', values: '0.01x45'}
      - {series: 'stoker_filter_false_positive_ratio{keyspace="few"}', values: '0.009x45'}
      - {series: 'stoker_client_filter_false_positives_total{keyspace="few"}', values: '0+5x45'}
      - {series: 'stoker_client_filter_rejections_total{keyspace="few"}', values: '0+5x45'}
    alert_rule_test:
      - {alertname: StokerFilterErrorHigh, eval_time: 19m}
      - alertname: StokerFilterErrorHigh
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: crowded}
            exp_annotations: {summary: "The filter of crowded passes 2% of the ids that do not exist."}
          - exp_labels: {severity: warning, keyspace: observed}
            exp_annotations: {summary: "The filter of observed passes 5% of the ids that do not exist."}

  - name: a filter that stays unusable
    interval: 1m
    input_series:
      - {series: 'stoker_filter_usable{keyspace="lost"}', values: '0x20'}
      - {series: 'stoker_filter_usable{keyspace="rebuilt"}', values: '0x5 1x15'}
    alert_rule_test:
      - alertname: StokerFilterUnusable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: lost}
            exp_annotations: {summary: "The filter of lost is not in order; `stoker status` says why."}

  - name: lock waits over 100 ms
    interval: 1m
    input_series:
      - {series: 'stoker_client_lock_wait_seconds_bucket{keyspace="slow", le="0.1"}', values: '0+90x20'}
      - {series: 'stoker_client_lock_wait_seconds_bucket{keyspace="slow", le="0.25"}', values: '0+100x20'}
      - {series: 'stoker_client_lock_wait_seconds_bucket{keyspace="slow", le="+Inf"}', values: '0+100x20'}
      - {series: 'stoker_client_lock_wait_seconds_bucket{keyspace="quick", le="0.1"}', values: '0+96x20'}
      - {series: 'stoker_client_lock_wait_seconds_bucket{keyspace="quick", le="0.25"}', values: '0+100x20'}
      - {series: 'stoker_client_lock_wait_seconds_bucket{keyspace="quick", le="+Inf"}', values: '0+100x20'}
    alert_rule_test:
      - alertname: StokerLockWaitHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: slow}
            exp_annotations: {summary: "Over 5% of the waits for a lock of slow take more than 100 ms."}

  - name: a long lock, once for all instances
    interval: 1m
    input_series:
      - {series: 'stoker_long_locks{keyspace="held", instance="a"}', values: '1x10'}
      - {series: 'stoker_long_locks{keyspace="held", instance="b"}', values: '1x10'}
      - {series: 'stoker_long_locks{keyspace="freed"}', values: '1 1 0x8'}
    alert_rule_test:
      - alertname: StokerLockHeldTooLong
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: held}
            exp_annotations: {summary: "Locks of held are held too long; `stoker status` names them."}

  - name: entries that stay overdue
    interval: 1m
    input_series:
      - {series: 'stoker_overdue_seconds{keyspace="late"}', values: '0+60x10'}
      - {series: 'stoker_overdue_seconds{keyspace="prompt"}', values: '59x10'}
    alert_rule_test:
      - {alertname: StokerEntriesOverdue, eval_time: 6m}
      - alertname: StokerEntriesOverdue
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: late}
            exp_annotations: {summary: "Entries of late are overdue by up to 7m 0s."}

  - name: a prewarm that is missed or failed, and not a long one
    interval: 1m
    input_series:
      - {series: 'stoker_job_due{keyspace="missed", kind="prewarm"}', values: '1x20'}
      - {series: 'stoker_job_progress_ids{keyspace="missed", kind="prewarm"}', values: '500x20'}
      - {series: 'stoker_job_due{keyspace="long", kind="prewarm"}', values: '1x20'}
      - {series: 'stoker_job_progress_ids{keyspace="long", kind="prewarm"}', values: '0+500x20'}
      - {series: 'stoker_job_due{keyspace="full", kind="prewarm"}', values: '0x20'}
      - {series: 'stoker_job_failed{keyspace="full", kind="prewarm"}', values: '1x20'}
      - {series: 'stoker_job_due{keyspace="done", kind="prewarm"}', values: '1 0x20'}
      - {series: 'stoker_job_failed{keyspace="done", kind="prewarm"}', values: '0x20'}
      - {series: 'stoker_job_due{keyspace="other", kind="audit"}', values: '1x20'}
    alert_rule_test:
      - {alertname: StokerPrewarmMissed, eval_time: 14m}
      - alertname: StokerPrewarmMissed
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: missed}
            exp_annotations: {summary: "The prewarm of missed has failed, or is due and does not move."}
          - exp_labels: {severity: warning, keyspace: full}
            exp_annotations: {summary: "The prewarm of full has failed, or is due and does not move."}

  - name: an avalanche, and not a jittered prewarm or a small keyspace
    interval: 1m
    input_series:
      - {series: 'stoker_peak_expiries{keyspace="sale"}', values: '50000x5'}
      - {series: 'stoker_entries{keyspace="sale", form="plain"}', values: '1000000x5'}
      - {series: 'stoker_entries{keyspace="sale", form="marker"}', values: '450x5'}
      - {series: 'stoker_ttl_seconds{keyspace="sale"}', values: '1800x5'}
      - {series: 'stoker_peak_expiries{keyspace="jittered"}', values: '5700x5'}
      - {series: 'stoker_entries{keyspace="jittered", form="plain"}', values: '1000000x5'}
      - {series: 'stoker_entries{keyspace="jittered", form="marker"}', values: '450x5'}
      - {series: 'stoker_ttl_seconds{keyspace="jittered"}', values: '1800x5'}
      - {series: 'stoker_peak_expiries{keyspace="small"}', values: '900x5'}
      - {series: 'stoker_entries{keyspace="small", form="plain"}', values: '450x5'}
      - {series: 'stoker_entries{keyspace="small", form="marker"}', values: '450x5'}
      - {series: 'stoker_ttl_seconds{keyspace="small"}', values: '1800x5'}
    alert_rule_test:
      - alertname: StokerExpiryAvalanche
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: sale}
            exp_annotations: {summary: "50000 entries of sale are to expire in the same second."}

  - name: an audit that finds wrong entries or rejected keys
    interval: 1m
    input_series:
      - {series: 'stoker_audit_consistent_ratio{keyspace="stale"}', values: '0.9'}
      - {series: 'stoker_audit_consistent_ratio{keyspace="sound"}', values: '0.995'}
      - {series: 'stoker_audit_rejected_keys{keyspace="sound"}', values: '0'}
      - {series: 'stoker_audit_rejected_keys{keyspace="rejecting"}', values: '1'}
    alert_rule_test:
      - alertname: StokerEntriesWrong
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: stale}
            exp_annotations: {summary: "The last audit of stale found entries unlike their rows, or real keys that the filter rejects."}
          - exp_labels: {severity: warning, keyspace: rejecting}
            exp_annotations: {summary: "The last audit of rejecting found entries unlike their rows, or real keys that the filter rejects."}

  - name: wrong entries that no change explains, and not those that are only counted
    interval: 1m
    input_series:
      - {series: 'stoker_audit_unexplained_entries{keyspace="followed", instance="a"}', values: '0 3 0'}
      - {series: 'stoker_audit_unexplained_entries{keyspace="followed", instance="b"}', values: '0 3 0'}
      - {series: 'stoker_audit_unexplained_entries{keyspace="counted", instance="a"}', values: '0x2'}
      - {series: 'stoker_audit_wrong_entries{keyspace="counted", instance="a"}', values: '9x2'}
    alert_rule_test:
      - {alertname: StokerChangesMissed, eval_time: 0m}
      - alertname: StokerChangesMissed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: followed}
            exp_annotations: {summary: "In the last hour 3 entries of followed were wrong, and no change explains them."}
      - {alertname: StokerChangesMissed, eval_time: 2m}

  - name: a hold, and a problem that lasts
    interval: 1m
    input_series:
      - {series: 'stoker_held{keyspace="a"}', values: '0 1x70'}
      - {series: 'stoker_held{keyspace="b"}', values: '0x70'}
      - {series: 'stoker_problems{keyspace="a"}', values: '0 1x70'}
      - {series: 'stoker_problems{keyspace="b"}', values: '1x30 0x40'}
    alert_rule_test:
      - {alertname: StokerKeyspaceHeld, eval_time: 1m}
      - alertname: StokerKeyspaceHeld
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, keyspace: a}
            exp_annotations: {summary: "No value is written to a, since its entries are not as configured."}
      - {alertname: StokerProblem, eval_time: 60m}
      - alertname: StokerProblem
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: a}
            exp_annotations: {summary: "stoker status has listed a problem for an hour."}

  - name: a follower that falls behind or never started, and not one that catches up
    interval: 1m
    input_series:
      - {series: 'stoker_follow_behind{keyspace="late", instance="a"}', values: '0 1x5'}
      - {series: 'stoker_follow_behind{keyspace="late", instance="b"}', values: '0 1x5'}
      - {series: 'stoker_follow_lag_seconds{keyspace="late", instance="a"}', values: '1+60x6'}
      - {series: 'stoker_follow_behind{keyspace="never", instance="a"}', values: '_ 1x5'}
      - {series: 'stoker_follow_behind{keyspace="burst", instance="a"}', values: '0 1 1 0x3'}
    alert_rule_test:
      - {alertname: StokerFollowerBehind, eval_time: 2m}
      - alertname: StokerFollowerBehind
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, keyspace: late}
            exp_annotations: {summary: "Committed changes are late in reaching late; `stoker status` says why."}
          - exp_labels: {severity: critical, keyspace: never}
            exp_annotations: {summary: "Committed changes are late in reaching never; `stoker status` says why."}
