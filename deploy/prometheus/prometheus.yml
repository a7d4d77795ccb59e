# For docker-compose.yml, whose services are the targets.
global:
  # Grafana's data source repeats this, as timeInterval.
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: lapse
    static_configs:
      - targets: ["primary:8379", "replica-1:8379", "replica-2:8379"]
    relabel_configs:
      - source_labels: [__address__]
        regex: "(.+):8379"
        target_label: instance
