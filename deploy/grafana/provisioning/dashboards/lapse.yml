apiVersion: 1
providers:
  - name: Lapse
    folder: Lapse
    type: file
    options:
      path: /etc/grafana/dashboards
