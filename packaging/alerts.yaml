groups:
  - name: lateen-netmon
    rules:
      - alert: LateenNetworkFault
        expr: lateen_netmon_finding{kind!="silent"} == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} has {{ $labels.kind }}. `lateen monitor` has the evidence."
      - alert: LateenAgentSilent
        expr: lateen_netmon_finding{kind="silent"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent of {{ $labels.component }} does not report."
      - alert: LateenCollectorAbsent
        expr: absent(lateen_netmon_agents)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The network monitor's collector is not being scraped.
  - name: lateen-deployments
    rules:
      - alert: LateenDeploymentDown
        expr: lateen_deployment_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.deployment }} is not running. `lateen status` says why."
      - alert: LateenStandbyBehind
        expr: lateen_standby_lag_seconds > 1 or lateen_standby_ready == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The standby {{ $labels.deployment }} would lose connections if it took over now."
      - alert: LateenBothActive
        expr: sum by (job, deployment) (lateen_deployment_active) > 1 and on (job, deployment) max by (job, deployment) (max_over_time(lateen_standbys[1d])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.deployment }} had a standby, and is now active twice."
      - alert: LateenLogDown
        expr: lateen_log_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.deployment }} cannot write its log."
      - alert: LateenRecordsLost
        expr: increase(lateen_records_lost_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.deployment }} has lost records of {{ $labels.queue }}."
      - alert: LateenNearlyFull
        expr: lateen_table_fill_ratio > 0.9 or lateen_pool_fill_ratio > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.deployment }} is running out of {{ $labels.table }}{{ $labels.pool }}."
