"""The SSH gate: a forced command for people who hold neither the token nor a shell."""
