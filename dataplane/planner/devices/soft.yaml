# Measured by `lateen calibrate`, on a KVM guest with two cores of a 2.6 GHz AMD EPYC (Zen 4).
lateen: 2
target: soft
host:
  packet_ns: 1.87
  operation_ns: 0.0524
  multiply_ns: 0.317
  access_ns: 0.357
  lookup_ns: 0.568
  word_ns: 1.29
  insert_ns: 33.7
  doubt_ns: 6.02
  clock_ns: 0.0
  own_ns: {NatLb: 0.4, Firewall: 4.3, Limiter: -2.2, Sketch: -1.5, Nat: 1.1}
  caches:
  - {size: 32768, table_miss_ns: 0.0, register_miss_ns: 6.66}
  - {size: 262144, table_miss_ns: 2.0, register_miss_ns: 0.0}
  - {size: 1048576, table_miss_ns: 0.0, register_miss_ns: 71.1}
  - {size: 4194304, table_miss_ns: 0.0, register_miss_ns: 25.9}
  - {size: 16777216, table_miss_ns: 2.54, register_miss_ns: 0.0}
  cores: 2
