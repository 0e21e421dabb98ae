# Run with: promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: A healthy site raises nothing, even with one web server down and customers' endpoints in trouble
    interval: 1m
    input_series:
      - {series: 'up{job="capture", instance="a"}', values: 1x60}
      - {series: 'up{job="capture", instance="b"}', values: 0x60}
      - {series: 'capture_workers{job="capture"}', values: 1x60}
      - {series: 'capture_oldest_due_seconds{job="capture"}', values: 2x60}
      - {series: 'capture_attempts_total{job="capture", result="succeeded"}', values: 0+100x60}
      - {series: 'capture_attempts_total{job="capture", result="failed"}', values: 0+5x60}
      - {series: 'capture_failing_endpoints{job="capture"}', values: 0x60}
      - {series: 'capture_failure_backlog{job="capture", status="failed"}', values: 500x60}
      - {series: 'capture_attempt_duration_seconds_bucket{job="capture", project="shop", kind="sms", le="1.0"}', values: 0+99x60}
      - {series: 'capture_attempt_duration_seconds_bucket{job="capture", project="shop", kind="sms", le="+Inf"}', values: 0+100x60}
      - {series: 'capture_time_to_delivery_seconds_bucket{job="capture", project="shop", kind="sms", le="1.0"}', values: 0+99x60}
      - {series: 'capture_time_to_delivery_seconds_bucket{job="capture", project="shop", kind="sms", le="+Inf"}', values: 0+100x60}
      - {series: 'capture_oldest_due_seconds{job="capture", made_by="customer"}', values: 0+60x60}
      - {series: 'capture_attempts_total{job="capture", result="failed", made_by="customer"}', values: 0+500x60}
      - {series: 'capture_failure_backlog{job="capture", status="failed", made_by="customer"}', values: 0+10x60}
      - {series: 'capture_attempt_duration_seconds_bucket{job="capture", project="shop", kind="webhook", made_by="customer", le="10.0"}', values: 0+1x60}
      - {series: 'capture_attempt_duration_seconds_bucket{job="capture", project="shop", kind="webhook", made_by="customer", le="+Inf"}', values: 0+9x60}
      - {series: 'capture_time_to_delivery_seconds_bucket{job="capture", project="shop", kind="webhook", made_by="customer", le="900.0"}', values: 0+1x60}
      - {series: 'capture_time_to_delivery_seconds_bucket{job="capture", project="shop", kind="webhook", made_by="customer", le="+Inf"}', values: 0+9x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}

  - name: A site in trouble raises each alert
    interval: 1m
    input_series:
      - {series: 'up{job="capture"}', values: 0x60}
      - {series: 'capture_workers{job="capture"}', values: 0x60}
      - {series: 'capture_oldest_due_seconds{job="capture"}', values: 0+60x60}
      - {series: 'capture_attempts_total{job="capture", result="succeeded"}', values: 0+10x60}
      - {series: 'capture_attempts_total{job="capture", result="failed"}', values: 0+10x60}
      - {series: 'capture_failing_endpoints{job="capture"}', values: 2x60}
      - {series: 'capture_failure_backlog{job="capture", status="failed"}', values: 0+10x60}
      - {series: 'capture_attempt_duration_seconds_bucket{job="capture", project="shop", kind="sms", le="5.0"}', values: 0+5x60}
      - {series: 'capture_attempt_duration_seconds_bucket{job="capture", project="shop", kind="sms", le="10.0"}', values: 0+20x60}
      - {series: 'capture_attempt_duration_seconds_bucket{job="capture", project="shop", kind="sms", le="+Inf"}', values: 0+20x60}
      - {series: 'capture_time_to_delivery_seconds_bucket{job="capture", project="shop", kind="sms", le="300.0"}', values: 0+5x60}
      - {series: 'capture_time_to_delivery_seconds_bucket{job="capture", project="shop", kind="sms", le="900.0"}', values: 0+10x60}
      - {series: 'capture_time_to_delivery_seconds_bucket{job="capture", project="shop", kind="sms", le="+Inf"}', values: 0+10x60}
    promql_expr_test:
      - expr: count by (alertname, project, kind) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="CaptureUnreachable"}', value: 1}
          - {labels: '{alertname="CaptureHasNoWorker"}', value: 1}
          - {labels: '{alertname="CaptureQueueIsLate"}', value: 1}
          - {labels: '{alertname="CaptureAttemptsAreFailing"}', value: 1}
          - {labels: '{alertname="CaptureEndpointsAreFailing"}', value: 1}
          - {labels: '{alertname="CaptureFailuresPileUp"}', value: 1}
          - {labels: '{alertname="CaptureAttemptsAreSlow", project="shop", kind="sms"}', value: 1}
          - {labels: '{alertname="CaptureDeliveriesAreLate", project="shop", kind="sms"}', value: 1}
