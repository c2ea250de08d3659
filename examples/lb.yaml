# lateen replay lb CAPTURE -c examples/lb.yaml
source: 192.0.2.1
services:
  - vip: 203.0.113.80
    port: 80
    protocol: tcp
    backends:
      - 10.1.0.1
      - {address: 10.1.0.2, weight: 3}
      - {address: 10.1.0.3, draining: true}
  - vip: 2001:db8::443
    port: 443
    protocol: udp
    mode: gue
    backends: [10.2.0.1, 10.2.0.2]
