"""The streamgen command."""
