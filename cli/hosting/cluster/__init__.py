"""Backends whose models are on the workers of a Dask cluster.

In the command, `chat.py` and `speech.py` send work through `connection.py`. On a worker,
`worker.py` receives it, and runs one of `tasks.py`. `supervisor.py` runs the cluster of
`--cluster local:N`. Dask does all the scheduling, transport and retrying.
"""
