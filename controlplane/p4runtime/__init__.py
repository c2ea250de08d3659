"""P4Runtime. The daemon arbitrates between controllers, and a runner serves its own entities."""

API_VERSION = "1.4.1"
#: The id of `ingress_port` in a packet-in, and of `egress_port` in a packet-out.
PORT_METADATA = 1
