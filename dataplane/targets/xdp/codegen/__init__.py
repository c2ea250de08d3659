"""The IR as BPF."""
