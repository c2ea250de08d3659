#!/bin/sh
# Prepare a node for networkfunction.yaml:  edge-node.sh ADDRESS/LENGTH CLIENTS GATEWAY
#
# The NF joins eth1 to lateen0, so the node's address on eth1's network goes on lateen1, the other
# end of that pair. The node's kernel then takes packets on to the pods, by whatever CNI it has.
set -eu
ip link add lateen0 type veth peer name lateen1
ip address add "$1" dev lateen1
# Or the kernel would answer ARP for that address on these too.
for port in eth1 lateen0; do ip link set "$port" arp off up; done
ip link set lateen1 up
ip route add "$2" via "$3" dev lateen1
# A pod on another node would answer the client by itself. This brings its replies back here.
nft 'table ip edge { chain out { type nat hook postrouting priority srcnat; iifname lateen1 masquerade; }; }'
