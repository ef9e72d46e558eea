groups:
  - name: prunesafe
    rules:
      - alert: PrunesafeDown
        expr: absent(prunesafe_schemas_loaded)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of prunesafe is up. By default, most writes pass unchecked, and a few risky writes are refused.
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
          summary: The API server admitted writes unchecked, because {{ $labels.name }} did not answer. Run `prunesafe scan`.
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
          summary: prunesafe could not use its changed {{ $labels.file }}. A new pod would not start.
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
          summary: prunesafe keeps failing to read from the API server (topic {{ $labels.topic }}). Writes are delayed, or checked only in part.
      - alert: PrunesafeWriterLooping
        expr: sum by (rule) (rate(prunesafe_repeated_findings_total[10m])) > 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: A client keeps repeating a write that the rule {{ $labels.rule }} reports. `prunesafe audit` names the client.
      - alert: PrunesafeRefusalsPersist
        # A series that has just begun shows no increase yet, but this takes an hour in any case.
        expr: sum by (rule) (increase(prunesafe_findings_total{action="deny"}[30m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} has kept refusing writes for an hour. `prunesafe audit --decision deny` names the writers."
      - alert: PrunesafeDataLost
        expr: sum by (rule) (increase(prunesafe_losses_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A write that {{ $labels.rule }} let pass has lost data. `prunesafe audit` names the object and the field.
      - alert: PrunesafeStoredDataMissing
        expr: max by (rule, namespace) (prunesafe_scan_findings{loses_data="true"}) > 0
        labels: {severity: info}
        annotations:
          summary: Objects in {{ $labels.namespace }} have lost fields. The namespace's Report names the fields.
      - alert: PrunesafeScanStopped
        expr: time() > max(prunesafe_scan_due_timestamp_seconds > 0)
        labels: {severity: warning}
        annotations:
          summary: No scheduled scan has completed recently. The log of the CronJob's last pod has the cause.
