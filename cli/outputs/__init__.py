"""What goes to stdout and to files."""
