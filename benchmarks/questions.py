"""How often `generate --search` is right and rightly cited, and how soon its first text comes.

Run it through answers.py. For each language, the folder has articles-LANGUAGE.txt, with a paragraph
on a line, and questions-LANGUAGE.csv, with the columns question, answer and line.

An answer is right if it has the true answer's words, and cited if a source has that line. --rows N
takes N English questions, evenly spaced, and a fifth as many for each other measure: in another
language, with the answer's paragraph removed, and for the peer. The peer gets the same passages,
with numbers, and is asked to cite them.
"""

import csv
import json
import re
import subprocess
import time
import zlib
from itertools import cycle, islice

from measure import STREAMGEN, llama_command
from servers import complete, serving

from streamers.backends.models import DEFAULT_CHAT_MODEL, chat_model, tokenizer
from streamers.documents.search import SearchIndex

LANGUAGES = ("en", "de", "zh")
LONG_TEXT_WORDS = 30_000
TIMED_WORDS = 380
PEER_PROMPT = (
    "Answer the question from the passages above alone, briefly. Cite the passage that you used by "
    "its number in square brackets.\n\nQuestion: "
)


def evenly_spaced(given, language, count):
    with (given.data / f"questions-{language}.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    count = min(count or len(rows), len(rows))
    return [rows[(2 * at + 1) * len(rows) // (2 * count)] for at in range(count)]


def kept(given, name, make):
    """What `make` gives, or gave in an earlier run."""
    file = given.keep / f"questions-{name}.json"
    if not file.exists():
        file.write_text(json.dumps(make()))
    return json.loads(file.read_text())


def started(given, *arguments):
    """The command, run beside its file, so that the model reads no long path."""
    command = [STREAMGEN, "generate", "--no-stdin", "-f", "jsonl", "-t", str(given.threads)]
    return subprocess.Popen([*command, *arguments], cwd=given.keep, stdout=subprocess.PIPE)


def our_end(given, name, text, question):
    def ask():
        (given.keep / "articles.txt").write_text(text, encoding="utf-8")
        with started(given, "--search", "--file", "articles.txt", question) as process:
            end = json.loads(process.stdout.readlines()[-1])
        assert process.returncode == 0, question
        return end

    return kept(given, f"{name}-{zlib.crc32(question.encode()):08x}", ask)


def is_right(row, answer):
    """Neither the numbers of sources count, nor case, nor the spaces that Chinese may have."""
    said = re.sub(r"\[\d+\]|\s", "", answer)
    return "".join(row["answer"].split()).casefold() in said.casefold()


def is_cited(row, sources):
    """`sources` are the first line and the text of each."""
    return any(line <= int(row["line"]) <= line + text.count("\n") for line, text in sources)


def report(what, rows, answers):
    right = [is_right(row, text) for row, (text, _) in zip(rows, answers, strict=True)]
    cited = [is_cited(row, sources) for row, (_, sources) in zip(rows, answers, strict=True)]
    both = sum(map(min, right, cited))
    counts = f"{sum(right)} right, {sum(cited)} cited, {both} both ({both / len(rows):.0%})"
    print(f"{what}: of {len(rows)}, {counts}", flush=True)


def articles(given, language):
    return (given.data / f"articles-{language}.txt").read_text(encoding="utf-8")


def our_answers(given, language, rows):
    ends = [our_end(given, language, articles(given, language), row["question"]) for row in rows]
    return [(end["answer"], [(s["line"], s["text"]) for s in end["sources"]]) for end in ends]


def unanswerable(given, rows):
    ends = []
    for row in rows:
        lines = articles(given, "en").split("\n")
        lines[int(row["line"]) - 1] = ""
        ends.append(our_end(given, "removed", "\n".join(lines), row["question"]))
    uncited = [end for end in ends if not end["sources"]]
    declined = [end for end in uncited if "\n\n" not in end["answer"]]
    print(
        f"with the paragraph removed: of {len(rows)}, {len(uncited)} say so and cite nothing, "
        f"{len(declined)} of them without giving an answer first",
        flush=True,
    )


def peer_answers(given, rows):
    index = SearchIndex([given.data / "articles-en.txt"])
    flags = ["-m", chat_model(DEFAULT_CHAT_MODEL), "-t", given.threads, "-c", 2048, "-np", 1]
    options = {"temperature": 0, "chat_template_kwargs": {"enable_thinking": False}}
    answers = []
    with serving(llama_command("llama-server"), *flags) as server:
        for row in rows:
            passages = dict(enumerate(index.search(row["question"], 3), 1))
            text = "".join(f"[{number}] {each.text}\n\n" for number, each in passages.items())
            messages = [{"role": "user", "content": text + PEER_PROMPT + row["question"]}]
            reply = complete(server, {"messages": messages, **options})
            answer = reply["choices"][0]["message"]["content"]
            cited = [each for number, each in passages.items() if f"[{number}]" in answer]
            answers.append((answer, [(each.line, each.text) for each in cited]))
    return answers


def first_text(given, question):
    """Seconds to the first text of --search, and at least how many --merge would take.

    --merge reads every token before it writes, and none faster than the first few hundred. So only
    those are timed, and nothing is counted for the answers about its pieces.
    """
    words = list(islice(cycle(articles(given, "en").split(" ")), LONG_TEXT_WORDS))
    (given.keep / "long.txt").write_text(" ".join(words), encoding="utf-8")
    (given.keep / "part.txt").write_text(" ".join(words[:TIMED_WORDS]), encoding="utf-8")
    began = time.perf_counter()
    with started(given, "--search", "--file", "long.txt", "-n", "3", question) as process:
        next(line for line in process.stdout if json.loads(line)["type"] == "text")
        searching = time.perf_counter() - began
        process.stdout.read()
    with started(given, "--merge", "--file", "part.txt", "-n", "1", question) as process:
        end = json.loads(process.stdout.readlines()[-1])
    pace = end["seconds"] / (end["input_tokens"] - end["cached_input_tokens"])
    return searching, pace * len(tokenizer(chat_model(DEFAULT_CHAT_MODEL)).encode(" ".join(words)))


def measure(given):
    few = given.rows and max(1, given.rows // 5)
    for language in LANGUAGES:
        rows = evenly_spaced(given, language, given.rows if language == "en" else few)
        report(f"{language}, ours", rows, our_answers(given, language, rows))
    subset = evenly_spaced(given, "en", few)
    unanswerable(given, subset)
    question = evenly_spaced(given, "en", 1)[0]["question"]
    searching, merging = kept(given, "first-text", lambda: first_text(given, question))
    print(
        f"first text on {LONG_TEXT_WORDS:,} words: --search {searching:.1f} s, "
        f"--merge at least {merging:.0f} s, {merging / searching:.0f}x"
    )
    if given.peer:
        report("en, ours on the peer's questions", subset, our_answers(given, "en", subset))
        answers = kept(given, f"peer-{len(subset)}", lambda: peer_answers(given, subset))
        report("en, llama-server", subset, answers)
