"""From a file, a pipe or a microphone to windows of speech. No recognition is in here."""
