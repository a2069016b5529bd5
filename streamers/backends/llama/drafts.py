"""Guessing the next tokens by finding the last few earlier in the text.

The model checks the guesses in one batch and a guess stands only if the sampler picks it, so the
output's distribution is unchanged. A wrong guess wastes time, so drafts start short, grow while
they hold, and pause when they miss.
"""

MATCH_TOKENS = 3
MAX_DRAFT = 15
_FIRST_DRAFT = 3
_MAX_PAUSE = 32


class Drafter:
    def __init__(self) -> None:
        self._after: dict[tuple[int, ...], int] = {}  # where each n-gram's latest sequel starts
        self._indexed = MATCH_TOKENS
        self._source = 0  # where the text that is being copied goes on
        self._streak = 0  # tokens in a row that it has foretold, drafted or not
        self._needed = 1  # the streak that it takes to draft
        self._seen = 0

    def guess(self, tokens: list[int], limit: int) -> list[int]:
        """Up to `limit` tokens that may follow `tokens`, which only ever grows."""
        self._follow(tokens)
        if self._streak < self._needed:
            return []
        length = min(limit, MAX_DRAFT, max(_FIRST_DRAFT, self._streak) | 3)
        return tokens[self._source : self._source + length]

    def report(self, drafted: int, accepted: int) -> None:
        if accepted * 2 >= drafted:
            self._needed = max(1, self._needed - 1)
        elif self._streak + accepted < MAX_DRAFT:
            self._needed = min(_MAX_PAUSE, self._needed + 2)

    def _follow(self, tokens: list[int]) -> None:
        for token in tokens[self._seen :] if self._source else ():
            if tokens[self._source] != token:
                self._source = self._streak = 0
                break
            self._source += 1
            self._streak += 1
        self._seen = len(tokens)
        for end in range(self._indexed, len(tokens)):
            self._after[tuple(tokens[end - MATCH_TOKENS : end])] = end
        self._indexed = max(self._indexed, len(tokens))
        if not self._source:
            self._source = self._after.get(tuple(tokens[-MATCH_TOKENS:]), 0)
