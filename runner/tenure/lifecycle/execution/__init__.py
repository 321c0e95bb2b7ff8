"""Admits a plan, runs its steps, and recovers from those that break off."""
