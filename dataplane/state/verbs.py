"""What can be done to a table's entries from outside, and how each attempt ends."""

#: DELETE passes the entry to `on_expiry`, and DISCARD does not.
#: LOCATE puts the number of the entry's slot in place of the key.
#: REPLACE deletes whatever entries have either key, and then inserts.
INSERT, MODIFY, PUT, DELETE, DISCARD, FIND, LOCATE, REPLACE = range(8)

#: The first two are successes. The second means that the entry is one which expires.
DONE, DONE_TO_FLOW, EXISTS, MISSING, FULL, OTHER_REVERSE_KEY, TWO_WORKERS = range(7)
