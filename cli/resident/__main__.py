"""SOCKET SECONDS SPEC, as `client.py` starts it."""

import json
import socket
import sys

from ..loading import ModelSpec
from .host import Host

descriptor, seconds, spec = sys.argv[1:]
Host(socket.socket(fileno=int(descriptor)), ModelSpec(**json.loads(spec)), float(seconds)).run()
