"""Where shape depends on a variable."""
