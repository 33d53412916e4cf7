"""The simulated cluster: its model and its launcher."""
