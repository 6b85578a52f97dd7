global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

# The rules and the dashboard go by these jobs' names. On Kubernetes, look up worker.foreshock and trainer.foreshock.
scrape_configs:
  - job_name: foreshock-worker
    dns_sd_configs: [{names: [worker], type: A, port: 9750}]
  - job_name: foreshock-trainer
    dns_sd_configs: [{names: [trainer], type: A, port: 9750}]
