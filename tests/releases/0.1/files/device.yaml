# A device, as release 0.1 saves one.
lateen: 1
target: nfp
host:
  packet_ns: 25.0
  operation_ns: 0.1
  multiply_ns: 0.0
  access_ns: 0.0
  lookup_ns: 15.0
  word_ns: 0.0
  insert_ns: 100.0
  doubt_ns: 0.0
  own_ns: {}
  caches: []
  cores: 16
mac: {packets: 54400000, bits: 80000000000, overhead: 24, queue: 256}
pcie: {packets: 40000000, bits: 63000000000, overhead: 64, queue: 1024, access_ns: 700.0, install_ns: 100.0}
flow_processors:
  clock: 800000000
  islands: 5
  cores: 50
  threads: 8
  island_queue: 64
  code_store: 8192
  firmware_cycles: 224.0
  access_cycles: 18.5
  post_cycles: 1.0
  backlog_cycles: 400.0
  remote_cycles: 60.0
  operation_cycles: {plain: 1.0, wide: 2.0, multiply: 6.0, wide_multiply: 18.0, divide: 100.0, branch: 3.0, field: 2.0, 
      bulk: 100.0}
  expansion: 1.97
  memories:
    local: {scope: core, size: 2048, latency_cycles: 3.0, reads: 800000000, atomics: 800000000, hot_window: 0, spread: 
        1.0}
    cls: {scope: island, size: 65536, latency_cycles: 35.0, reads: 400000000, atomics: 400000000, hot_window: 0, spread: 
        1.0}
    ctm: {scope: island, size: 131072, latency_cycles: 75.0, reads: 400000000, atomics: 400000000, hot_window: 0, spread: 
        1.0}
    imem: {scope: chip, size: 4194304, latency_cycles: 150.0, reads: 198500000, atomics: 249000000, hot_window: 128, 
        spread: 4.0}
    emem:
      scope: chip
      size: 2147483648
      latency_cycles: 150.0
      reads: 198500000
      atomics: 249000000
      hot_window: 128
      spread: 4.0
      cache: {size: 3145728, miss_cycles: 350.0, transfers: 120000000}
