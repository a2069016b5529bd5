"""Reads lines, tables and cues as records, and writes them again with their answers."""
