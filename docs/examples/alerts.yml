# Alerting rules for Prometheus, which should scrape every member's admin port.
groups:
  - name: ringcdn
    rules:
      - alert: MemberDown
        expr: max(ringcdn_members{state="down"}) > 0
        for: 5m
        annotations:
          summary: A member is down. See ringcdn status.
      - alert: EdgeUnreachable
        expr: min by (edge) (ringcdn_dns_edge_healthy) == 0
        for: 2m
        annotations:
          summary: A front end cannot reach the HTTP port of {{ $labels.edge }}.
      - alert: ReloadRefused
        expr: ringcdn_config_reload_failed == 1
        annotations:
          summary: "{{ $labels.instance }} has kept its old config. See ringcdn status."
      - alert: CertificateExpiring
        expr: min(ringcdn_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        annotations:
          summary: A certificate expires within a week. See ringcdn status.
      - alert: OriginFailing
        expr: >
          sum by (site) (rate(ringcdn_origin_errors_total[5m]))
          / sum by (site) (rate(ringcdn_origin_fetches_total[5m])) > 0.05
        for: 5m
        annotations:
          summary: The origin of {{ $labels.site }} is failing. Run ringcdn check --live.
      - alert: DiskFailing
        expr: increase(ringcdn_cache_disk_errors_total[15m]) + increase(ringcdn_cache_disk_slow_total[15m]) > 0
        annotations:
          summary: The disk cache of {{ $labels.instance }} has errors or is stalled. See its log.
      - alert: AccessLogDropping
        expr: increase(ringcdn_access_log_dropped_total[15m]) > 0
        annotations:
          summary: "{{ $labels.instance }} is losing access log lines."
