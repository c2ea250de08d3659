# Measured by `lateen calibrate`, on a KVM guest with two cores of a 2.6 GHz Xeon (Ice Lake).
lateen: 1
target: xdp
host:
  packet_ns: 3300.1
  operation_ns: 0.0633
  multiply_ns: 1.07
  access_ns: 0.0
  lookup_ns: 0.0
  word_ns: 1.48
  insert_ns: 35.2
  doubt_ns: 13.3
  own_ns: {NatLb: 0.3, Firewall: 6.2, Limiter: 11.8, Sketch: 0.0, Nat: 1.8}
  caches:
  - {size: 655360, table_miss_ns: 2.48, register_miss_ns: 47.8}
  - {size: 5242880, table_miss_ns: 5.59, register_miss_ns: 15.5}
  - {size: 20971520, table_miss_ns: 0.0, register_miss_ns: 0.0}
  cores: 2
kernel:
  packet_ns: 27.2
  operation_ns: 0.236
  multiply_ns: 2.42
  access_ns: 0.0
  lookup_ns: 0.0
  word_ns: 0.0
  insert_ns: 0.0
  doubt_ns: 0.0
  own_ns: {}
  caches:
  - {size: 655360, table_miss_ns: 97.1, register_miss_ns: 3.82}
  - {size: 5242880, table_miss_ns: 0.0, register_miss_ns: 0.0}
  - {size: 20971520, table_miss_ns: 0.0, register_miss_ns: 0.0}
