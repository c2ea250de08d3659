# NVIDIA BlueField-3 DPU. Nothing here was measured on one.
#
# NVIDIA: its published specification of the card.
# assumed: an estimate, checked against nothing.
lateen: 1
target: doca

mac:
  packets: 200M           # assumed: the switch's rate through three pipes
  bits: 400G              # NVIDIA
  overhead: 24            # Ethernet's FCS, preamble and gap
  queue: 1024             # assumed

switch:
  flows: 1Mi              # assumed
  insertions: 1M          # assumed: rules a second, from one queue

pcie:                     # the Arm cores' way to the switch
  packets: 100M           # assumed
  bits: 504G              # assumed to be as the card's slot, which is Gen5 x16 (NVIDIA)
  overhead: 64            # assumed
  queue: 1024             # assumed
  access_ns: 0            # the switch has no registers
  install_ns: 14000       # assumed: for each direction, a missed packet and 2,000 ns for its rule

host:                     # times are assumed: half as much again as on a 2.6 GHz Xeon (Ice Lake)
  cores: 16               # NVIDIA
  packet_ns: 5000         # nearly all for the kernel's packet sockets
  operation_ns: 0.1
  multiply_ns: 1.6
  lookup_ns: 15
  insert_ns: 55
