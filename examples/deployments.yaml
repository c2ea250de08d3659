# lateen apply -f examples/deployments.yaml
deployments:
  - name: edge
    nf: nat
    settings: {public: 203.0.113.1}
    # ports: {inside: eth1, outside: eth2}
    # routed: true
  - name: gateway
    nf: gateway.py
