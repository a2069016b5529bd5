"""Runs a resident process. `launch.py` starts it with the arguments DESCRIPTOR SECONDS SPEC SOCKET.

The socket is already open, as DESCRIPTOR. Its path is there for `control.py` to find us by.
"""

import json
import socket
import sys

from ..local import ModelSpec
from . import addresses, control
from .host import Host

descriptor, seconds, spec, _ = sys.argv[1:]
addresses.reset_signals()
control.start()
listener = socket.socket(fileno=int(descriptor))
Host(listener, ModelSpec(**json.loads(spec)), float(seconds)).run()
