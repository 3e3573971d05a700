# Alerting rules for `streamts watch`.
groups:
  - name: streamts
    rules:
      # last_over_time keeps the alert firing while the watcher restarts, so it pages only once.
      - alert: Incident
        expr: last_over_time(streamts_incident[10m]) == 1
        annotations:
          summary: "{{ $labels.query }} is abnormal"

      - alert: WatcherCannotRead
        expr: streamts_watch_up == 0
        for: 10m
        annotations:
          summary: "{{ $labels.query }} fails, so it is not watched"

      # With a --step over 10m, make this limit longer than the step.
      - alert: WatcherIsBehind
        expr: time() - streamts_watch_last_step_timestamp_seconds > 600
        for: 10m
        annotations:
          summary: "Nothing new has been read of {{ $labels.query }}"

      - alert: WatcherIsDown
        expr: up{job="streamts"} == 0
        for: 5m
        annotations:
          summary: "streamts watch at {{ $labels.instance }} does not answer"
