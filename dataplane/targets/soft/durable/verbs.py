"""What can be done to a table's entries from outside, and how each attempt ends."""

#: DELETE passes the entry to `on_expiry`, and DISCARD does not.
INSERT, MODIFY, PUT, DELETE, DISCARD, FIND = range(6)

#: The first two are successes. The second means that the entry is one which expires.
DONE, DONE_TO_FLOW, EXISTS, MISSING, FULL, OTHER_REVERSE_KEY = range(6)
