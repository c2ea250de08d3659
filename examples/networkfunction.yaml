# Run edge-node.sh on each edge node first.
apiVersion: lateen.dev/v1alpha1
kind: NetworkFunction
metadata: {name: web}
spec:
  nf: lb
  nodeSelector: {role: edge}
  ports: {outside: eth1, inside: lateen0}
  settings:
    services:
      - {vip: 203.0.113.80, port: 80, protocol: tcp, endpoints_of: default/web}
