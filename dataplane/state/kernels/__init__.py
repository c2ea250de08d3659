"""Hash tables, their deadlines and the journal, in compiled code."""
