"""Pure decisions: who may, how much, how long, and where."""
