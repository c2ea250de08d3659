"""Evidence for the emulator, the model and the planner."""
