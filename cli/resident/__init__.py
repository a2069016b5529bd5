"""The process that keeps a model loaded between commands, and its client."""
