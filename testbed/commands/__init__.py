"""The testbed's subcommands of `lateen`."""
