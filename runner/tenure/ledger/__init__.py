"""Who owns what, which job holds it, and the audit chain."""
