lateen: 1
public: [203.0.113.1, 203.0.113.2]
filtering: address-dependent
udp_timeout: 2m
sessions: 1k
forwards:
  - {port: 2222, to: 10.0.0.9, to_port: 22}
