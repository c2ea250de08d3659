# Netronome Agilio CX 2x40 GbE (NFP-4000).
#
# measured: Krude et al., "Determination of Throughput Guarantees for Processor-based SmartNICs",
#           CoNEXT 2021, on hardware.
# fitted:   set from the named rows of their measurements.
# assumed:  commonly quoted, or an estimate, and checked against nothing.
lateen: 1
target: nfp

mac:
  packets: 54.4M          # measured
  bits: 80G               # its two ports
  overhead: 24            # Ethernet's FCS, preamble and gap
  queue: 256              # assumed

pcie:                     # all assumed: Gen3 x8
  packets: 40M
  bits: 63G
  overhead: 64
  queue: 1024
  access_ns: 700
  install_ns: 100

host:                     # all assumed: a core like those in docs/performance.md, polling the card
  cores: 16
  packet_ns: 25
  operation_ns: 0.1
  lookup_ns: 15
  insert_ns: 100

flow_processors:
  clock: 800M             # measured
  islands: 5              # measured
  cores: 50               # measured
  threads: 8              # assumed
  island_queue: 64        # assumed
  code_store: 8192        # assumed
  firmware_cycles: 224    # measured
  access_cycles: 18.5     # fitted: reads,4,5 and reads,12,5
  post_cycles: 1          # measured
  backlog_cycles: 400     # assumed
  remote_cycles: 60       # assumed
  expansion: 1.97         # fitted: sketch,5,50. The card's compiler widens all to BPF's 64 bits.
  operation_cycles:
    plain: 1              # measured
    wide: 2               # the cores have 32 bits
    multiply: 6           # assumed
    wide_multiply: 18     # assumed: three times `multiply`
    divide: 100           # assumed: there is no instruction for it
    branch: 3             # assumed
    field: 2              # assumed
    bulk: 100             # assumed
  memories:               # assumed, but for EMEM's rates
    local: {scope: core, size: 2Ki, latency_cycles: 3, reads: 800M, atomics: 800M}  # half is stack
    cls: {scope: island, size: 64Ki, latency_cycles: 35, reads: 400M, atomics: 400M}
    ctm: {scope: island, size: 128Ki, latency_cycles: 75, reads: 400M, atomics: 400M}  # half is packets
    imem: {scope: chip, size: 4Mi, latency_cycles: 150, reads: 198.5M, atomics: 249M, hot_window: 128, spread: 4}
    emem:
      scope: chip
      size: 2Gi
      latency_cycles: 150
      reads: 198.5M       # measured: 197 to 200
      atomics: 249M       # measured: 248 to 250
      hot_window: 128
      spread: 4           # measured
      cache: {size: 3Mi, miss_cycles: 350, transfers: 120M}
