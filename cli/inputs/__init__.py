"""Prompts and token ids, as people type and save them."""
