"""Finding, configuring and inspecting NFs, and the command line."""
