# Ports 1 and 2 are in VLAN 10, and port 3 in VLAN 20. Port 4 is a trunk, and 5 a mirror port.
vlans:
  - {id: 10, untagged: [1, 2], tagged: [4]}
  - {id: 20, untagged: [3], tagged: [4]}
mirror: 5
mirror_length: 128
