"""From windows of speech to timed words."""
