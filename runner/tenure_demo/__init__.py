"""A stand-in cluster, and a tour of the commands on it."""
