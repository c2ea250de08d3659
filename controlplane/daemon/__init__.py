"""`lateen serve`. It never runs an NF's code itself: each deployment has a runner for that."""
