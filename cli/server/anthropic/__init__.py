"""Speaks Anthropic's Messages protocol."""
