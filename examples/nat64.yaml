# lateen replay nat64 CAPTURE -c examples/nat64.yaml
public: [203.0.113.1]
prefix: 2001:db8:64::/96
inside: [2001:db8:1::/48]
forwards:
  - {protocol: tcp, port: 8080, to: "2001:db8:1::80", to_port: 80}
