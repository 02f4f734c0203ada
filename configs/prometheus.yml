# Scrapes one Tacho server. Paths are relative to this file's folder.
#
#   prometheus --config.file configs/prometheus.yml

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [prometheus-alerts.yml]

scrape_configs:
  - job_name: tacho
    # The secret of a key that may use every model. Leave this out for a server with no key.
    authorization:
      credentials_file: tacho.key
    # With a tls block in Tacho's config, add "scheme: https".
    static_configs:
      - targets: ["127.0.0.1:8080"]
