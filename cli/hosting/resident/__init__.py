"""Keeps a model loaded between commands, in a process of its own.

A command finds or starts the process in `launch.py`, and uses it through the backends in
`client.py`. The process itself is `host.py`. They exchange the records of `messages.py` over a
`connection.py`, at a socket that `addresses.py` names. `control.py` lists and stops processes.
"""
