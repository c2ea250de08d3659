# lateen replay firewall,natlb CAPTURE -c examples/chain.yaml --two-way
firewall:
  rules:
    - {action: deny, src: 10.0.0.0/28}
    - {action: allow, dst: 203.0.113.80, protocol: tcp, dst_port: 80}
natlb:
  source: 10.1.255.1
  services:
    - {vip: 203.0.113.80, port: 80, backends: [10.1.0.1, 10.1.0.2]}
