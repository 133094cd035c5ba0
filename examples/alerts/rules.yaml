# Prometheus alert rules for an operator on kube-conditions.
# For another kind, replace `database` and `Database`. If its enum renames `Synced`, replace that too.
#
# `max by` makes one alert of an object, however its reason changes and whichever replica reports it.
# Ages come from the object, so a restart of the operator doesn't reset them.
groups:
  - name: database-conditions
    rules:
      - alert: DatabaseStalled
        expr: |
          max by (namespace, name) (operator_database_status_condition_current_status_seconds{type="Stalled", status="True"}) > 5 * 60
          unless on (namespace, name) operator_database_status_condition_count{type="Paused", status="True"}
        labels:
          severity: warning
        annotations:
          summary: Database {{ $labels.namespace }}/{{ $labels.name }} is stalled, and won't recover by itself.

      - alert: DatabaseNotSynced
        expr: |
          max by (namespace, name) (operator_database_status_condition_current_status_seconds{type="Synced", status="False"}) > 30 * 60
          unless on (namespace, name) operator_database_status_condition_count{type=~"Paused|Stalled", status="True"}
        labels:
          severity: warning
        annotations:
          summary: Database {{ $labels.namespace }}/{{ $labels.name }} has been failing for over 30 minutes.

      - alert: DatabaseOperationTooLong
        expr: |
          max by (namespace, name, operation) (operator_database_operation_current_seconds) > 60 * 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.operation }} of Database {{ $labels.namespace }}/{{ $labels.name }} has run for over an hour."
