"""The xdp target: BPF programs in the kernel as the NIC tier, over the soft target."""
