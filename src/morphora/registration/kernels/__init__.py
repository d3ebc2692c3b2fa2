"""The compiled inner loops of registration."""
