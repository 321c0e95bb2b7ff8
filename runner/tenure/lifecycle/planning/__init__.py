"""What planners work with. Nothing here writes to the cluster or the ledger."""
