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
