"""Data sets: folders, tables, groups and duplicates."""
