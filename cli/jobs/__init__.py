"""From requests to events. Nothing here knows of a terminal."""
