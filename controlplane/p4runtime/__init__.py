"""P4Runtime. The daemon arbitrates between controllers, and a runner serves its own entities."""

API_VERSION = "1.4.1"
#: The id of `ingress_port` in a packet-in, and of `egress_port` in a packet-out.
PORT_METADATA = 1
#: Which digests are enabled, beside a deployment's state.
DIGESTS_FILE = "digests.json"
#: What else its controllers have stored.
NOTES_FILE = "p4runtime.jsonl"
#: In place of a packet-in's port: what follows is the layout of a P4 program's `packet_in` header.
HEADER_LAYOUT = 255
#: Each of its fields has an id and a width.
Header = list[tuple[int, int]]
