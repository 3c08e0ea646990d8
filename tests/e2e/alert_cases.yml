# Cases for `promtool test rules`. Each compares all that is firing, so no other alert may fire.
rule_files: [../../systemd/rankd-alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster with a standby
    interval: 1m
    input_series:
      - {series: 'up{job="rankd", instance="a"}', values: 1x30}
      - {series: 'up{job="rankd", instance="b"}', values: 1x30}
      - {series: 'up{job="other"}', values: 0x30}
      - {series: 'rankd_controller_serving{instance="a"}', values: 1x10 0x20}
      - {series: 'rankd_controller_serving{instance="b"}', values: 0x11 1x20}
      - {series: rankd_commit_failures_total, values: 3x30}
      - {series: rankd_commit_duration_seconds_sum, values: 0+1x30}
      - {series: rankd_commit_duration_seconds_count, values: 0+100x30}
      - {series: 'rankd_node_state{node="n1", state="up"}', values: 1x30}
      - {series: 'rankd_cores{state="held"}', values: 80x30}
      - {series: 'rankd_cores{state="unavailable"}', values: 20x30}
      - {series: 'rankd_jobs_ended_total{result="failed"}', values: 0+50x30}
      - {series: 'rankd_jobs_ended_total{result="runtime_error"}', values: 0x20 2x10}
      - {series: rankd_longest_wait_seconds, values: 3600+60x30}
      - {series: rankd_controller_certificate_expiry_timestamp_seconds, values: 1296000x30}
      - {series: rankd_node_certificate_expiry_timestamp_seconds, values: 1296000x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: clusters without a controller, or without their standby
    interval: 1m
    input_series:
      - {series: 'up{job="rankd", cluster="dead", instance="a"}', values: 0x15}
      - {series: 'up{job="rankd", cluster="idle", instance="b"}', values: 1x15}
      - {series: 'rankd_controller_serving{cluster="idle", instance="b"}', values: 0x15}
      - {series: 'up{job="rankd", cluster="lone", instance="c"}', values: 1x15}
      - {series: 'rankd_controller_serving{cluster="lone", instance="c"}', values: 1x15}
      - {series: 'up{job="rankd", cluster="lone", instance="d"}', values: 0x15}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RankdNoController", cluster="dead"}', value: 1}
          - {labels: '{alertname="RankdNoController", cluster="idle"}', value: 1}
          - {labels: '{alertname="RankdControllerUnreachable", cluster="dead"}', value: 1}
          - {labels: '{alertname="RankdControllerUnreachable", cluster="lone"}', value: 1}

  - name: a sick cluster
    interval: 1m
    input_series:
      - {series: rankd_commit_failures_total, values: 0x28 1 1}
      - {series: rankd_commit_duration_seconds_sum, values: 0+50x30}
      - {series: rankd_commit_duration_seconds_count, values: 0+100x30}
      - {series: 'rankd_node_state{node="n1", state="down"}', values: 1x30}
      - {series: 'rankd_node_state{node="n2", state="drained"}', values: 1x30}
      - {series: 'rankd_node_state{node="n3", state="checking"}', values: 1x30}
      - {series: 'rankd_node_state{node="rebooting", state="down"}', values: _x28 1 1 1}
      - {series: 'rankd_cores{state="held"}', values: 70x30}
      - {series: 'rankd_cores{state="unavailable"}', values: 30x30}
      - {series: 'rankd_jobs_ended_total{result="runtime_error"}', values: 0+1x30}
      - {series: rankd_longest_wait_seconds, values: 86000+60x30}
      - {series: rankd_controller_certificate_expiry_timestamp_seconds, values: 1123200x30}
      - {series: rankd_node_certificate_expiry_timestamp_seconds, values: 1123200x30}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="RankdStoreFailing"}', value: 1}
          - {labels: '{alertname="RankdStoreSlow"}', value: 1}
          - {labels: '{alertname="RankdNodeDown", node="n1"}', value: 1}
          - {labels: '{alertname="RankdNodeOutOfService", node="n2"}', value: 1}
          - {labels: '{alertname="RankdNodeOutOfService", node="n3"}', value: 1}
          - {labels: '{alertname="RankdManyCoresUnavailable"}', value: 1}
          - {labels: '{alertname="RankdJobsFailToRun"}', value: 1}
          - {labels: '{alertname="RankdJobWaitsLong"}', value: 1}
          - {labels: '{alertname="RankdControllerCertificateExpires"}', value: 1}
          - {labels: '{alertname="RankdNodeCertificateExpires"}', value: 1}
    alert_rule_test:
      - alertname: RankdNodeDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, state: down}
            exp_annotations: {summary: n1 is down.}
