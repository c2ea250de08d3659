"""P4-16 programs for v1model: reading them, translating them to NFs, and filling their tables."""
