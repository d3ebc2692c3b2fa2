"""The classifier of Tirpankar (2013)."""
