"""Opens a backend: in this process, in the resident one or on a cluster."""
