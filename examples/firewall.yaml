# lateen replay firewall CAPTURE -c examples/firewall.yaml
default: deny
rules:
  - {name: no telnet, action: deny, protocol: tcp, dst_port: 23}
  - {name: web, action: allow, dst: [203.0.113.80, "2001:db8::80"], protocol: tcp, dst_port: [80, 443]}
  - {name: ping, action: allow, protocol: [icmp, icmpv6]}
  - {name: outbound, action: allow, src: [10.0.0.0/8, "fd00::/8"]}
