"""The IR as BPF, for NFs and hooks alike."""
