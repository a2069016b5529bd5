"""A chat backend that gives the answers that it was made with. A token here is a character."""

from streamers.events import End, Start, Text
from streamers.protocols import ChatInfo


class ScriptedModel:
    """Writes each answer in turn, `size` characters at a time, and then repeats the last."""

    def __init__(self, *answers, size=4, limit=100_000):
        self.info = ChatInfo("scripted", limit, limit)
        self.requests = []
        self._answers = answers
        self._size = size

    @property
    def read(self):
        """The last message of each request."""
        return [request.messages[-1].content for request in self.requests]

    def count(self, request):
        return sum(len(message.content) for message in request.messages)

    def events(self, request, interrupt):
        answer = self._answers[min(len(self.requests), len(self._answers) - 1)]
        self.requests.append(request)
        for stop in request.stop:
            answer = answer.partition(stop)[0]
        yield Start(self.info.name, index=request.index)
        for at in range(0, len(answer), self._size):
            piece = answer[at : at + self._size]
            yield Text(piece, tuple(map(ord, piece)), index=request.index)
        counts = (self.count(request), 0, len(answer), 0)
        yield End((), "stop", *counts, None, 0.0, answer=answer, index=request.index)

    def close(self, wait=True):
        pass
