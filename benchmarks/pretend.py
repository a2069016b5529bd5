"""The `streamgen` command with a model that answers at once, so that only the command is timed."""

from streamers.events import End, Start, Text
from streamers.protocols import ChatInfo
from streamgen import app
from streamgen.hosting import opening


class Pretender:
    """A chat backend whose every answer is `a`."""

    info = ChatInfo("pretender", 8192, 8192)

    def events(self, request, interrupt):
        index = request.index
        end = End.empty(answer="a", index=index)
        return [Start("pretender", index=index), Text("a", index=index), end]

    def close(self, wait=True):
        pass


if __name__ == "__main__":
    opening._on_this_machine = lambda *_: Pretender()
    app.main()
