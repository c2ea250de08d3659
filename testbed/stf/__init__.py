"""STF, the format of p4c's packet tests."""
