"""The NF language. Running this code as plain Python defines what an NF means."""
