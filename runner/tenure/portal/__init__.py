"""The web portal: a front like the command line, with no rule and no store of its own."""
