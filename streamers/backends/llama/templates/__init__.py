"""Turns a conversation into a prompt, by the model's chat template."""
