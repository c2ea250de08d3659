"""BlueField: established flows in the embedded switch, through DOCA Flow, and the rest on soft."""
