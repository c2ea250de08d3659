"""The `lateen` command. A subcommand imports what it needs when it runs, not before."""
