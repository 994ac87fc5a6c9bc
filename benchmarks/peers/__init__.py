"""Other tools, set up to solve the same problems."""
