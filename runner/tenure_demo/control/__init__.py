"""The parts of `Cluster`, the handle by which other threads steer the stand-in."""
