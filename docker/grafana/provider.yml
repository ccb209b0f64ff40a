apiVersion: 1
providers:
  - name: hdanet
    type: file
    options:
      path: /etc/grafana/dashboards
