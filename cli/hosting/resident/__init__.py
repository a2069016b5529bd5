"""Keeps a model loaded between commands, in a process of its own.

A command uses it through `client.py`, and the process itself is `host.py`. They exchange
`messages.py` at a socket that `addresses.py` names. `launch.py` starts processes, and `control.py`
lists and stops them.
"""
