lateen: 1
deployments:
  - name: edge
    nf: nat
    config: settings.yaml
    settings: {sessions: 64}
    overload: {target_delay: 10ms}
  - name: quota
    nf: quota.py
    settings: {packets: 2}
