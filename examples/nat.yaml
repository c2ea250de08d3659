# lateen replay nat CAPTURE -c examples/nat.yaml
public: [203.0.113.1, 203.0.113.2]
inside: [10.0.0.0/8, 192.168.0.0/16]
filtering: address-dependent
udp_timeout: 2m
forwards:
  - {protocol: tcp, port: 8080, to: 10.0.0.80, to_port: 80}
