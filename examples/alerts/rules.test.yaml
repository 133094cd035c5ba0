# promtool test rules rules.test.yaml
rule_files: [rules.yaml]
tests:
  - name: a stall alerts after five minutes, once, and until the object goes
    interval: 1m
    input_series:
      - series: operator_database_status_condition_current_status_seconds{namespace="shop", name="orders", type="Stalled", status="True", reason="InvalidParameter"}
        values: 0+60x40 stale
      - series: operator_database_status_condition_count{namespace="shop", name="orders", type="Stalled", status="True", reason="InvalidParameter"}
        values: 1x40 stale
      - series: operator_database_status_condition_current_status_seconds{namespace="shop", name="orders", type="Synced", status="False", reason="InvalidParameter"}
        values: 0+60x40 stale
    alert_rule_test:
      - {eval_time: 5m, alertname: DatabaseStalled}
      - eval_time: 6m
        alertname: DatabaseStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: orders}
            exp_annotations:
              summary: Database shop/orders is stalled, and won't recover by itself.
      - {eval_time: 35m, alertname: DatabaseNotSynced}
      - {eval_time: 41m, alertname: DatabaseStalled}

  - name: a lasting failure alerts after thirty minutes, though its reason changes
    interval: 1m
    input_series:
      - series: operator_database_status_condition_current_status_seconds{namespace="shop", name="orders", type="Synced", status="False", reason="SecretMissing"}
        values: 0+60x19 stale
      - series: operator_database_status_condition_current_status_seconds{namespace="shop", name="orders", type="Synced", status="False", reason="AccessDenied"}
        values: _x20 1200+60x20
      - series: operator_database_status_condition_current_status_seconds{namespace="shop", name="well", type="Synced", status="True", reason="ReconcileSuccess"}
        values: 0+60x40
    alert_rule_test:
      - {eval_time: 30m, alertname: DatabaseNotSynced}
      - eval_time: 31m
        alertname: DatabaseNotSynced
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: orders}
            exp_annotations:
              summary: Database shop/orders has been failing for over 30 minutes.

  - name: a paused object is quiet
    interval: 1m
    input_series:
      - series: operator_database_status_condition_current_status_seconds{namespace="shop", name="orders", type="Stalled", status="True", reason="InvalidParameter"}
        values: 0+60x40
      - series: operator_database_status_condition_current_status_seconds{namespace="shop", name="orders", type="Synced", status="False", reason="InvalidParameter"}
        values: 0+60x40
      - series: operator_database_status_condition_count{namespace="shop", name="orders", type="Paused", status="True", reason="Paused"}
        values: 1x40
    alert_rule_test:
      - {eval_time: 35m, alertname: DatabaseStalled}
      - {eval_time: 35m, alertname: DatabaseNotSynced}

  - name: an operation alerts after an hour, and until it ends
    interval: 1m
    input_series:
      - series: operator_database_operation_current_seconds{namespace="shop", name="orders", operation="Apply"}
        values: 0+60x70 stale
    alert_rule_test:
      - {eval_time: 60m, alertname: DatabaseOperationTooLong}
      - eval_time: 61m
        alertname: DatabaseOperationTooLong
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: orders, operation: Apply}
            exp_annotations:
              summary: Apply of Database shop/orders has run for over an hour.
      - {eval_time: 71m, alertname: DatabaseOperationTooLong}
