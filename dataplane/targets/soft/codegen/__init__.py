"""From the IR to numba source. `lateen explain --code` shows the result."""
