"""OpenAI's protocol. Start with `routes.py`."""
