# Alert rules to start from. They expect a scrape job named "capture". See docs/operating.md.
# Each web server gives the whole site's figures, so the rules take the greatest and never the sum over servers.
# made_by="" leaves out the endpoints that customers made, which are theirs to repair.
groups:
  - name: capture
    rules:
      - alert: CaptureUnreachable
        expr: absent(up{job="capture"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape Capture. Check the web server, its database and the key.

      - alert: CaptureHasNoWorker
        expr: max by (job) (capture_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running, so nothing is being sent.

      - alert: CaptureQueueIsLate
        expr: max by (job) (capture_oldest_due_seconds{made_by=""}) > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A delivery has been due for over ten minutes.

      - alert: CaptureAttemptsAreFailing
        expr: |
          max by (job) (rate(capture_attempts_total{result="failed", made_by=""}[10m]))
            / sum by (job) (max by (job, result) (rate(capture_attempts_total{made_by=""}[10m]))) > 0.25
          and max by (job) (increase(capture_attempts_total{result="failed", made_by=""}[10m])) >= 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of attempts fail.

      - alert: CaptureEndpointsAreFailing
        expr: max by (job) (capture_failing_endpoints) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Endpoints have been failing for half an hour. The admin's home page lists them.

      - alert: CaptureFailuresPileUp
        expr: sum by (job) (max by (job, status) (delta(capture_failure_backlog{made_by=""}[1h]))) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Unresolved failures have grown by over 100 in an hour.

      - alert: CaptureAttemptsAreSlow
        expr: |
          histogram_quantile(0.95,
            max by (job, project, kind, le) (rate(capture_attempt_duration_seconds_bucket{made_by=""}[15m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One in 20 {{ $labels.kind }} attempts of {{ $labels.project }} takes over five seconds."

      - alert: CaptureDeliveriesAreLate
        expr: |
          histogram_quantile(0.95,
            max by (job, project, kind, le) (rate(capture_time_to_delivery_seconds_bucket{made_by=""}[15m]))) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One in 20 {{ $labels.kind }} deliveries of {{ $labels.project }} arrives over five minutes late."
