import sys

from .. import native
from .library import llama

native.llama = llama
sys.modules[__name__] = native
