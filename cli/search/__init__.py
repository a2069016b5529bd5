"""`streamgen search`, which finds passages in files and needs no model."""
