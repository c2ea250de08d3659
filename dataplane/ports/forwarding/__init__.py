"""The compiled packet loop that kernel and DPDK ports share: workers, bridging and routing."""
