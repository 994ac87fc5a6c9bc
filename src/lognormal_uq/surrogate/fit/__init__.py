"""The fit: which samples to solve, what to regress on them, and when to stop."""
