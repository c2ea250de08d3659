"""Flow records, and the DDoS defence that is built on them."""
