"""Making BPF programs, and handing them to the kernel."""
