"""The `streamgen` command with a model that answers at once, so that only the command is timed."""

from contextlib import nullcontext

from streamers.events import End, Start, Text
from streamers.protocols import ChatInfo
from streamgen import app
from streamgen.hosting.options import RuntimeOptions


class Pretender:
    """A chat backend whose every answer is `a`."""

    info = ChatInfo("pretender", 8192, 8192)

    def events(self, request, interrupt):
        index = request.index
        end = End.empty(answer="a", index=index)
        return [Start("pretender", index=index), Text("a", index=index), end]


if __name__ == "__main__":
    RuntimeOptions.chat_backend = lambda *_: nullcontext(Pretender())
    app.main()
