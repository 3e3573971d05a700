# What to add to Prometheus's configuration for `streamts watch`.
rule_files:
  - streamts.rules.yml

scrape_configs:
  - job_name: streamts
    honor_labels: true  # keep the job and instance of each watched series
    static_configs:
      - targets: ["127.0.0.1:7464"]
