"""The first day: what `init` writes and `doctor` checks."""
