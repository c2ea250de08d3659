# Measured by `lateen calibrate`, on a KVM guest with two cores of a 2.6 GHz AMD EPYC (Zen 4).
lateen: 2
based_on: soft
target: xdp
host: {packet_ns: 3302}   # with kernel ports on veth pairs, from `lateen bench live`
kernel:
  packet_ns: 45.5
  operation_ns: 0.394
  multiply_ns: 0.0
  access_ns: 0.0
  lookup_ns: 9.06
  word_ns: 0.0
  insert_ns: 0.0
  doubt_ns: 0.0
  clock_ns: 18.3
  own_ns: {}
  caches:
  - {size: 32768, table_miss_ns: 0.0, register_miss_ns: 7.38}
  - {size: 262144, table_miss_ns: 77.1, register_miss_ns: 0.0}
  - {size: 1048576, table_miss_ns: 80.5, register_miss_ns: 121.0}
  - {size: 4194304, table_miss_ns: 0.0, register_miss_ns: 0.0}
  - {size: 16777216, table_miss_ns: 0.0, register_miss_ns: 0.0}
