"""A P4 program as a P4Runtime device, with the P4Info that p4c would give it."""
