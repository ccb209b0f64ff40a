# Every gateway reports the whole fleet, so the fleet's series are joined with `max`. Only hdanet_http_* are summed.
groups:
  - name: hdanet
    rules:
      - alert: HDANetGatewayDown
        expr: up{job="hdanet"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The gateway does not answer, or refuses Prometheus's key.

      - alert: HDANetRedisDown
        expr: hdanet_redis_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The gateway cannot reach Redis, so it accepts no job.

      - alert: HDANetNoWorker
        expr: max(hdanet_workers) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker is ready, so no job runs. /readyz says why.

      - alert: HDANetQueueSlow
        expr: max(hdanet_queue_oldest_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A job has waited for more than five minutes. Add workers.

      - alert: HDANetJobsFailing
        # One damaged upload on a quiet service is no reason to call anyone.
        expr: |
          sum(max by (scale) (increase(hdanet_jobs_total{status="failed"}[15m]))) >= 5
          and
          sum(max by (scale) (increase(hdanet_jobs_total{status="failed"}[15m])))
            > 0.1 * sum(max by (scale, status) (increase(hdanet_jobs_total[15m])))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than a tenth of the jobs fail. hdanet_failures_total gives the causes.

      - alert: HDANetWorkersCrashing
        expr: max(increase(hdanet_retries_total{reason="crash"}[15m])) >= 3
        labels: { severity: warning }
        annotations:
          summary: Workers die while they run jobs. Look for a memory limit or a faulty GPU.

      - alert: HDANetDiskLow
        expr: min(hdanet_free_disk_bytes) < 2e9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A gateway or a worker has less than 2 GB of disk left. Below HDANET_MIN_FREE_MB, it takes no job.

      - alert: HDANetRefusingJobs
        expr: sum(rate(hdanet_http_requests_total{status="429"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The queue or the store is full, and uploads are turned away.

      - alert: HDANetServerErrors
        expr: |
          sum(rate(hdanet_http_requests_total{route=~"/v1/.*", status=~"5.."}[5m]))
            > 0.05 * sum(rate(hdanet_http_requests_total{route=~"/v1/.*"}[5m]))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: More than a twentieth of the API's requests get a 5xx. /readyz may say why.
