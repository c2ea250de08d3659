"""An NF's state in memory and on disk, and its handover between versions."""
