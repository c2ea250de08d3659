rule_files: [../../packaging/alerts.yaml]
evaluation_interval: 10s
tests:
  - interval: 10s
    input_series:
      - {series: 'lateen_netmon_finding{component="link/a/b",kind="loss"}', values: 1x9 stale}
      - {series: 'lateen_netmon_finding{component="node/c",kind="silent"}', values: 1x40}
      - {series: 'lateen_netmon_agents{state="reporting"}', values: 3x40 stale}
    alert_rule_test:
      - {eval_time: 20s, alertname: LateenNetworkFault}
      - eval_time: 1m
        alertname: LateenNetworkFault
        exp_alerts:
          - exp_labels: {severity: warning, component: link/a/b, kind: loss}
            exp_annotations: {summary: "link/a/b has loss. `lateen monitor` has the evidence."}
      - {eval_time: 2m, alertname: LateenNetworkFault}
      - {eval_time: 4m, alertname: LateenAgentSilent}
      - eval_time: 6m
        alertname: LateenAgentSilent
        exp_alerts:
          - exp_labels: {severity: warning, component: node/c, kind: silent}
            exp_annotations: {summary: The agent of node/c does not report.}
      - {eval_time: 6m, alertname: LateenCollectorAbsent}
      - eval_time: 13m
        alertname: LateenCollectorAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The network monitor's collector is not being scraped.}
  - interval: 10s
    input_series:
      - {series: 'lateen_standby_lag_seconds{deployment="edge"}', values: 0.03x6 10+10x20}
      - {series: 'lateen_standby_ready{deployment="edge"}', values: 1x6 0x20}
      - {series: 'lateen_standbys{job="gw",instance="a",deployment="edge"}', values: 1x6 0x20}
      - {series: 'lateen_deployment_active{job="gw",instance="a",deployment="edge"}', values: 1x26}
      - {series: 'lateen_deployment_active{job="gw",instance="b",deployment="edge"}', values: 0x6 1x20}
      - {series: 'lateen_deployment_up{deployment="edge"}', values: 1x6 0x20}
      - {series: 'lateen_log_up{deployment="edge"}', values: 1x6 0x20}
      - {series: 'lateen_records_lost_total{deployment="edge",queue="q"}', values: 0x6 5x20}
      - {series: 'lateen_pool_fill_ratio{deployment="edge",pool="pool"}', values: 0.95x40}
    alert_rule_test:
      - {eval_time: 1m, alertname: LateenStandbyBehind}
      - {eval_time: 1m, alertname: LateenBothActive}
      - {eval_time: 1m, alertname: LateenRecordsLost}
      - eval_time: 3m
        alertname: LateenStandbyBehind
        exp_alerts:
          - exp_labels: {severity: warning, deployment: edge}
            exp_annotations: {summary: The standby edge would lose connections if it took over now.}
      - eval_time: 3m
        alertname: LateenBothActive
        exp_alerts:
          - exp_labels: {severity: critical, job: gw, deployment: edge}
            exp_annotations: {summary: "edge had a standby, and is now active twice."}
      - eval_time: 3m
        alertname: LateenDeploymentDown
        exp_alerts:
          - exp_labels: {severity: critical, deployment: edge}
            exp_annotations: {summary: edge is not running. `lateen status` says why.}
      - eval_time: 3m
        alertname: LateenLogDown
        exp_alerts:
          - exp_labels: {severity: warning, deployment: edge}
            exp_annotations: {summary: edge cannot write its log.}
      - eval_time: 3m
        alertname: LateenRecordsLost
        exp_alerts:
          - exp_labels: {severity: critical, deployment: edge, queue: q}
            exp_annotations: {summary: edge has lost records of q.}
      - eval_time: 6m
        alertname: LateenNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, deployment: edge, pool: pool}
            exp_annotations: {summary: edge is running out of pool.}
