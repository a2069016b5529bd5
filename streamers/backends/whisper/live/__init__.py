"""Recognition that keeps up with audio as it arrives."""
