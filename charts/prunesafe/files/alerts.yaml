groups:
  - name: prunesafe
    rules:
      - alert: PrunesafeDown
        expr: absent(prunesafe_schemas_loaded)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of prunesafe is up, so writes are unchecked or, where it fails closed, refused.
      - alert: PrunesafeFailingOpen
        # The API server makes this series at the first failure, when it shows no increase yet.
        expr: >-
          sum by (name) (
            increase(apiserver_admission_webhook_fail_open_count{name=~".*[.]prunesafe[.]dev"}[10m]) > 0
            or (apiserver_admission_webhook_fail_open_count{name=~".*[.]prunesafe[.]dev"}
              unless apiserver_admission_webhook_fail_open_count offset 10m)
          )
        labels: {severity: warning}
        annotations:
          summary: The API server admitted writes unjudged, as {{ $labels.name }} did not answer. Run `prunesafe scan`.
      - alert: PrunesafeSwitchedOff
        expr: max(prunesafe_switched_off) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The emergency switch of prunesafe has been on for an hour.
      - alert: PrunesafeCertificateExpiring
        expr: min(prunesafe_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The serving certificate of prunesafe expires within a week.
      - alert: PrunesafeReloadFailed
        expr: sum by (file) (increase(prunesafe_reload_failures_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: prunesafe could not use its changed {{ $labels.file }}, and would not start with it.
      - alert: PrunesafeAuditRecordsLost
        expr: sum(increase(prunesafe_audit_records_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: prunesafe could not write some audit records.
      - alert: PrunesafeClusterErrors
        expr: sum by (task) (increase(prunesafe_cluster_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.task }} task of prunesafe keeps failing. Its log has the cause.
      - alert: PrunesafeLookupsFailing
        expr: sum by (topic) (increase(prunesafe_lookups_total{outcome=~"failed|timed-out"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: prunesafe's {{ $labels.topic }} look-ups keep failing, so writes are postponed or checked less well.
      - alert: PrunesafeWriterLooping
        expr: sum by (rule) (rate(prunesafe_repeated_findings_total[10m])) > 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Something repeats a write that {{ $labels.rule }} acts on. `prunesafe audit` names it.
