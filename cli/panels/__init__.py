"""What is drawn on a terminal. Only this package uses Rich."""
