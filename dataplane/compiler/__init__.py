"""From an NF's Python source to a typed IR, and the analyses of that IR."""
