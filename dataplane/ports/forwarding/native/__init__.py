"""The loop's per-packet work, in compiled code. `m` is the address of a worker's `LoopContext`."""
