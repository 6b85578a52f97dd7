# Nobody is notified until the receivers below get a mail, chat or pager config.
route:
  receiver: platform
  group_by: [alertname]
  routes:
    # Incidents in the fleet, which Foreshock sends. The rest are Prometheus's alerts about the pipeline.
    - matchers: ['incident != ""', 'kind != "source_stalled"']
      receiver: fleet
      group_by: [deployment, key]
      # Keep both below --alertmanager-hold.
      group_wait: 30s
      group_interval: 5m

receivers:
  - name: platform
  - name: fleet
