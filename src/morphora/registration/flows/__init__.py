"""From momenta to a displacement."""
