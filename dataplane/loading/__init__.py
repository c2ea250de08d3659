"""Finding an NF, reading its settings, and making an instance of it."""
