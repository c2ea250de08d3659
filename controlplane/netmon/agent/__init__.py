"""The agent. To stay small, it imports no compiler, numpy, pydantic, pyroute2, typer or OpenSSL."""
