# Measured by `lateen calibrate`, on a KVM guest with two cores of a 2.6 GHz AMD EPYC (Zen 4).
lateen: 2
based_on: soft
# On vhost-user, which copies each frame. For a NIC, give testpmd's time for a packet.
ports: {packet_ns: 57.9, byte_ns: 0.1802}
