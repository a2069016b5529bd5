"""The engine's scheduling, without a model, on seeded schedules of arrivals and cancellations."""

import random
import zlib
from types import SimpleNamespace

import pytest

from streamers import StreamersError
from streamers.backends.llama import pool
from streamers.backends.llama.answer import (
    Answer,
    Drafter,
    Finished,
    Generated,
    PromptRead,
    Started,
)
from streamers.backends.llama.engine import Engine
from streamers.backends.llama.scheduler import Scheduler

MEMORIES = {"full": (True, 0), "sliding": (True, 16), "recurrent": (False, 0)}


def following(tokens):
    return zlib.crc32(bytes(tokens)) % 3


class Memory:
    """A context whose cells hold tokens. It refuses whatever the real memory would get wrong."""

    def __init__(self, model, sequences, batch):
        self.model = model
        self.batch = batch
        self.size = 0
        self.sequences = sequences
        self.cells = {sequence: [] for sequence in range(sequences)}
        self.first = dict.fromkeys(self.cells, 0)

    has_short_windows = False

    def reserve(self, needed, wanted):
        self.size = wanted
        return True

    def add_sequences(self, wanted):
        for sequence in range(self.sequences, wanted):
            self.clear(sequence)
        self.sequences = wanted
        return True

    def allow_tries(self):
        pass

    def separate_window(self, sequence):
        window_start = len(self.cells[sequence]) - self.model.sliding_window
        self.first[sequence] = max(self.first[sequence], window_start)
        return True

    def has_memory_to_double(self):
        return True

    def close(self):
        self.cells = None

    def decode(self, runs):
        new = sum(len(run.tokens) for run in runs)
        assert 0 < new <= self.batch
        if len({id(cell) for cells in self.cells.values() for cell in cells}) + new > self.size:
            return False
        self.rows = []
        for run in runs:
            cells, window = self.cells[run.sequence], self.model.sliding_window
            assert run.position == len(cells)
            assert self.first[run.sequence] <= max(0, len(cells) - window)
            self.first[run.sequence] = max(0, len(cells) - window) if window else 0
            for index, token in enumerate(run.tokens, 1):
                cells.append([token])
                wanted = index > len(run.tokens) - run.outputs
                self.rows.append(following([cell[0] for cell in cells]) if wanted else None)
        return True

    def cut(self, sequence, length):
        assert self.model.rewinds or length == len(self.cells[sequence])
        del self.cells[sequence][length:]
        return True

    def clear(self, sequence):
        self.cells[sequence] = []
        self.first[sequence] = 0

    def share(self, source, target, length):
        assert not self.cells[target] and length <= len(self.cells[source])
        assert self.model.rewinds or length == len(self.cells[source])
        self.cells[target], self.first[target] = self.cells[source][:length], self.first[source]
        return True

    def first_position(self, sequence):
        return self.first[sequence]


class Small(Memory):
    """Has room for one long answer, and refuses to get more sequences than three."""

    def reserve(self, needed, wanted):
        return needed <= 200 and super().reserve(needed, min(wanted, 200))

    def insist_on(self, needed, wanted):
        assert needed <= 200
        self.size = needed

    def add_sequences(self, wanted):
        return self.sequences < 3 and super().add_sequences(3)


def scheduler_of(kind, size=None, slots=4, memory=Memory):
    model = SimpleNamespace(trained_length=9999, ends_generation=lambda token: False)
    model.shares_in_place = True
    model.rewinds, model.sliding_window = MEMORIES[kind]
    return Scheduler(model, lambda *sizes: memory(model, *sizes), size, slots, None)


def answer_to(prompt, length, limit=9999, **fields):
    sampler = SimpleNamespace(sample=lambda context, row: context.rows[row])
    return Answer(list(prompt), length, sampler, limit, **fields)


def reports_of(answer):
    return [answer.reports.get() for _ in range(answer.reports.qsize())]


def run_all(scheduler, *answers):
    scheduler.waiting.extend(answers)
    for _ in range(20_000):
        if not scheduler.has_work:
            return
        scheduler.step()
    pytest.fail("the scheduler never ran out of work")


def cached_tokens(scheduler, answer):
    run_all(scheduler, answer)
    return reports_of(answer)[0].cached_tokens


def random_answer(choose, start, scheduler, kind):
    prompt = [*start, *choose.choices(range(3), k=choose.randint(1, 30))]
    return answer_to(
        prompt,
        choose.randint(1, 60),
        scheduler.limit,
        reuses=choose.random() < 0.9,
        reusable=choose.choice([None, len(start)]),
        continues=choose.random() < 0.2,
        drafter=None if kind == "recurrent" else Drafter(),
    )


def assert_same_as_alone(answer):
    reports = reports_of(answer)
    assert not any(isinstance(report, Exception) for report in reports)
    made = [report.token for report in reports if isinstance(report, Generated)]
    tokens = answer.tokens[: answer.prompt_length]
    for token in made:
        assert token == following(tokens)
        tokens.append(token)
    if not answer.cancelled:
        assert (len(made), reports[-1]) == (answer.max_tokens, Finished("length"))
        (started,) = [report for report in reports if isinstance(report, Started)]
        read = sum(report.count for report in reports if isinstance(report, PromptRead))
        assert started.cached_tokens + read == answer.prompt_length


@pytest.mark.parametrize("kind", MEMORIES)
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("memory", [Memory, Small])
def test_every_answer_is_the_one_made_alone(kind, seed, memory, monkeypatch):
    choose = random.Random(seed)
    monkeypatch.setattr(pool, "_EXPECTED_TOKENS", choose.choice([1, 256]))
    slots = choose.choice([1, 3, 8])
    scheduler = scheduler_of(kind, choose.choice([200, 300, None]), slots, memory)
    starts = [choose.choices(range(3), k=choose.randint(0, 90)) for _ in range(3)]
    answers = []
    for _ in range(20_000):
        while len(answers) < 30 and choose.random() < 0.3:
            answers.append(random_answer(choose, choose.choice(starts), scheduler, kind))
            scheduler.waiting.append(answers[-1])
        if answers and choose.random() < 0.02:
            choose.choice(answers).cancelled = True
        scheduler.step()
        if len(answers) == 30 and not scheduler.has_work:
            break
    assert not scheduler.has_work
    for answer in answers:
        assert_same_as_alone(answer)
    sequences = scheduler._pool.sequences
    accounted_for = [*sequences._free, *(kept.sequence for kept in sequences.kept)]
    assert sorted(accounted_for) == list(range(scheduler._pool.context.sequences))
    assert len(accounted_for) <= slots + pool.EXTRA_SEQUENCES


@pytest.mark.parametrize("kind", MEMORIES)
@pytest.mark.parametrize("continues", [False, True])
def test_conversations_that_take_turns_keep_one_state_each(kind, continues):
    scheduler = scheduler_of(kind, slots=8)
    histories = [[9] * 60 + [name] * 20 for name in range(10, 14)]  # with one system prompt
    for turn in range(4):
        for history in histories:
            answer = answer_to([*history, *[8] * 10], 30, continues=continues)
            if continues:
                answer.reusable = answer.prompt_length
            cached = cached_tokens(scheduler, answer)
            assert turn == 0 or cached == len(history) - 1
            history[:] = answer.tokens
    assert sum(not kept.is_copy for kept in scheduler._pool.sequences.kept) == len(histories)


@pytest.mark.parametrize("kind", ["sliding", "recurrent"])
@pytest.mark.parametrize(("continues", "sequences"), [(True, 2), (False, 4)])
def test_one_conversation_needs_few_sequences(kind, continues, sequences):
    scheduler = scheduler_of(kind, slots=16)
    history = []
    for turn in range(12):
        answer = answer_to([*history, *[turn + 9] * 200], 30, continues=continues)
        if continues:
            answer.reusable = answer.prompt_length
        assert cached_tokens(scheduler, answer) == max(0, len(history) - 1)
        history = answer.tokens
    assert scheduler._pool.context.sequences == sequences


def test_when_sequences_run_out_the_one_unused_for_longest_goes():
    scheduler = scheduler_of("full", slots=1)  # which leaves five sequences
    cached = [cached_tokens(scheduler, answer_to([n] * 9, 1)) for n in (1, 2, 3, 4, 1, 5, 6, 1, 2)]
    assert cached == [0, 0, 0, 0, 8, 0, 0, 8, 0]


def test_the_context_grows_for_what_is_kept_only_while_there_is_memory():
    class Tight(Memory):
        def has_memory_to_double(self):
            return False

    for memory, size, cached in ((Memory, 404, 99), (Tight, 101, 0)):
        scheduler = scheduler_of("full", memory=memory)
        run_all(scheduler, answer_to([1] * 100, 1))
        run_all(scheduler, answer_to([2] * 100, 1))
        run_all(scheduler, answer_to([3] * 100, 1))
        assert cached_tokens(scheduler, answer_to([1] * 100, 1)) == cached
        assert scheduler._pool.context.size == size


def test_the_rows_of_a_job_leave_one_state_between_them():
    scheduler = scheduler_of("full")
    run_all(scheduler, *(answer_to([9] * 20 + [n] * 20, 5, reusable=20) for n in range(9)))
    assert len(scheduler._pool.sequences.kept) == 1


def test_what_a_long_job_has_no_use_for_is_dropped():
    scheduler = scheduler_of("full", size=400)
    rows = [answer_to([9] * 20 + [n] * 20, 5, 400, reusable=20) for n in range(60)]
    for job, cached in (([], 0), (rows[:10], 49), (rows[10:], 0)):
        run_all(scheduler, *job)
        assert cached_tokens(scheduler, answer_to([1] * 50, 1, 400)) == cached


def test_scopes_share_nothing():
    scheduler = scheduler_of("full")
    cached = [cached_tokens(scheduler, answer_to([1] * 9, 1, scope=scope)) for scope in "abab"]
    assert cached == [0, 0, 8, 8]


def test_an_exclusive_answer_waits_for_an_empty_context_and_keeps_others_out():
    seen = []

    class Watched(Memory):
        def decode(self, runs):
            if any(7 in run.tokens or [7] in self.cells[run.sequence] for run in runs):
                others = [cells for cells in self.cells.values() if cells and cells[0] != [7]]
                seen.append((len(runs), others))
            return super().decode(runs)

    exclusive = answer_to([7] * 5, 9, exclusive=True, reuses=False)
    scheduler = scheduler_of("full", memory=Watched)
    run_all(scheduler, answer_to([3] * 5, 20), exclusive, answer_to([4] * 5, 20))
    assert seen == [(1, [])] * 9


def test_an_answer_that_fills_the_context_says_so():
    answer = answer_to([1] * 10, None, 50)
    run_all(scheduler_of("full", 50), answer)
    assert (len(answer.tokens), reports_of(answer)[-1]) == (50, Finished("context"))


def test_a_context_that_cannot_be_made_fails_each_answer_once():
    error = MemoryError("no context")

    def no_memory(*sizes):
        raise error

    answers = [answer_to([1], 2), answer_to([2], 2)]
    run_all(scheduler_of("full", memory=no_memory), *answers)
    assert [reports_of(answer) for answer in answers] == [[error]] * 2


def test_a_failed_batch_fails_its_answers_and_the_engine_goes_on():
    error = StreamersError("no nines")

    class FailsOnNines(Memory):
        def decode(self, runs):
            if 9 in runs[0].tokens:
                raise error
            return super().decode(runs)

    def ending_of(answer):
        engine.submit(answer)
        while not isinstance(report := answer.reports.get(timeout=10), Finished | Exception):
            pass
        return report

    engine = Engine(scheduler_of("full", memory=FailsOnNines))
    assert ending_of(answer_to([9], 2)) is error
    assert ending_of(answer_to([1], 2)) == Finished("length")
    endless = answer_to([1], None)
    engine.submit(endless)
    engine.close()
    assert Finished("interrupted") in reports_of(endless)
    with pytest.raises(StreamersError, match="closed"):
        engine.submit(answer_to([1], 1))


def test_drafts_grow_while_they_hold_and_pause_after_a_miss():
    passage = list(range(100))

    def guesses(drafter):
        """The drafts as the passage is copied, a token at a time."""
        return [drafter.guess(passage + passage[:end], 99) for end in range(3, 20)]

    made = guesses(Drafter())
    assert made[:2] == [[], [4, 5, 6]]
    assert [len(draft) for draft in made[1:]] == [3] * 7 + [15] * 9
    wary = Drafter()
    wary.report(drafted=3, accepted=0)
    assert guesses(wary) == [[], [], [], *made[3:]]
