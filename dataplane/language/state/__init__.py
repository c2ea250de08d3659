"""What an NF remembers between packets."""
