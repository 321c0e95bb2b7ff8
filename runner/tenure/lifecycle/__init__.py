"""The planners, the steps, and the one executor that runs them."""
