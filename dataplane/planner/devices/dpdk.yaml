lateen: 2
based_on: soft
ports: {packet_ns: 1}
