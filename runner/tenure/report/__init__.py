"""Who uses what: the figures of `tenure report`, and its page."""
