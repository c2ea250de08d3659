"""The network monitor for Kubernetes: an agent on each node, and one collector."""

SERVICE = "lateen.v1.netmon.Collector"
COLLECTOR_PORT, PROBE_PORT, WEB_PORT, RESPONDER_PORT = 9643, 9644, 9645, 9646
