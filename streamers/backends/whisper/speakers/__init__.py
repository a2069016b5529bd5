"""Who spoke when: by the sound of the voices, or by a channel each."""
