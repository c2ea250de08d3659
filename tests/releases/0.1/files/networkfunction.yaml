apiVersion: lateen.dev/v1alpha1
kind: NetworkFunction
metadata: {name: web}
spec:
  nf: lb
  settings:
    services:
      - {vip: 203.0.113.80, port: 80, protocol: tcp, endpoints_of: default/web}
