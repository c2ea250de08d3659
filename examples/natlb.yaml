# lateen replay natlb CAPTURE -c examples/natlb.yaml --two-way
source: [10.1.255.1, 10.1.255.2, "fd00:1::ffff"]
services:
  - vip: 203.0.113.80
    port: 80
    protocol: tcp
    backends: [10.1.0.1:8080, 10.1.0.2:8080, {address: 10.1.0.3, port: 8080, weight: 2}]
  - vip: 2001:db8::53
    port: 53
    protocol: udp
    backends: ["fd00:1::1", "fd00:1::2"]
