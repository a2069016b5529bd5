"""OpenAI's protocol: HTTP to requests, and events to HTTP."""
