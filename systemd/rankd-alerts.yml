# Prometheus alert rules for a rankd cluster. Set metrics_listen in rankctld.toml, scrape every
# controller of the cluster as the job "rankd", and add this file to `rule_files`. For several
# clusters, give each one's targets a label `cluster`.
groups:
  - name: rankd
    rules:
      - alert: RankdNoController
        expr: >-
          max by (cluster) (up{job="rankd"}) == 0
          or max by (cluster) (rankd_controller_serving) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller serves, so no job starts or ends.
      - alert: RankdControllerUnreachable
        expr: up{job="rankd"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The controller at {{ $labels.instance }} does not answer.
      - alert: RankdStoreFailing
        expr: increase(rankd_commit_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The controller cannot write its store. Its log says why.
      - alert: RankdStoreSlow
        expr: >-
          rate(rankd_commit_duration_seconds_sum[10m])
          / rate(rankd_commit_duration_seconds_count[10m]) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A write to the store takes over 0.25 s, and every launch waits for one.
      - alert: RankdNodeDown
        expr: rankd_node_state{state="down"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is down."
      - alert: RankdNodeOutOfService
        expr: rankd_node_state{state=~"drained|checking"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is {{ $labels.state }}, and takes no jobs. See `rankctl nodes`."
      - alert: RankdManyCoresUnavailable
        expr: >-
          sum without (state) (rankd_cores{state="unavailable"})
          / sum without (state) (rankd_cores) > 0.25
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over a quarter of the cores are on nodes that take no jobs.
      - alert: RankdJobsFailToRun
        expr: increase(rankd_jobs_ended_total{result="runtime_error"}[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: Many jobs have ended with a runtime error. The controller's log says why.
      - alert: RankdJobWaitsLong
        expr: rankd_longest_wait_seconds > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: A job has waited for over a day. `rankctl jobs --active` says for what.
      - alert: RankdControllerCertificateExpires
        expr: rankd_controller_certificate_expiry_timestamp_seconds - time() < 14 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: The controller's certificate expires within 14 days.
      - alert: RankdNodeCertificateExpires
        expr: rankd_node_certificate_expiry_timestamp_seconds - time() < 14 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: A node's certificate expires within 14 days. `rankctl nodes` says whose.
