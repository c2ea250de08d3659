"""Linux interfaces as ports, through packet sockets."""
