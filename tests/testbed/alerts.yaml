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
