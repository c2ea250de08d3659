"""P4's v1model architecture, written in the NF language. Translated programs are built on it."""
