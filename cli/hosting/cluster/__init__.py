"""Backends whose models are on the workers of a Dask cluster.

In the command, `chat.py` and `speech.py` send work through `connection.py`. On a worker,
`worker/entry.py` receives it. `local.py` starts the cluster for `--cluster local:N`. Dask does all
the scheduling, transport and retrying.
"""
