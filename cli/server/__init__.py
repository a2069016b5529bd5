"""Serves models over HTTP, turning requests into jobs and their events into replies.

A connection comes in through `http_server.py`, passes `log.py` and `guard.py`, and reaches a route.
The route reads its parameters (`parameters.py`), finds its model (`catalog.py`), and returns a
response (`replies.py`) that runs a job (`served.py`) once the model is in memory (`loaded.py`).
Each protocol has a folder, with its routes, parameters and shapes, and the modules here are what
any of them needs.
"""
