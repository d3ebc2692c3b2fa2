"""What `register` and `apply` do with files: one pair, a table of pairs, and points."""
