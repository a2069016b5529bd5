"""How often the default model's answers are right, with prompts as short as a user would type.

    python benchmarks/answers.py FOLDER [PART...] [--rows N] [--threads N] [--peer] [--keep FOLDER]

The parts are `labels`, `fields` and `questions`, which questions.py describes. For labels, FOLDER
has reviews.csv, headlines.csv and requests.csv, each with the columns `text` and `label`. For
fields it has bookings.csv, with `text` and a column for each field, which is empty where the text
does not give it.

With --peer, llama-server gets the same model, prompts and constraint, at temperature 0.
With --keep, answers stay in that folder, and a later run asks only for those that are missing.
"""

import argparse
import csv
import json
import os
import subprocess
import tempfile
from pathlib import Path

from measure import STREAMGEN, llama_command
from servers import complete, serving

from streamers.backends.models import DEFAULT_CHAT_MODEL, chat_model

LABEL_PROMPTS = {
    "reviews": "How does this customer feel? {text}",
    "headlines": "What is this headline about? {text}",
    "requests": "What is this message about? {text}",
}
FIELDS_PROMPT = "Extract the booking details: {text}"
SURE = 0.9


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def our_answers(given, name, prompt, rows, flags):
    """The rows that `generate --records csv` writes. It is not shown the true answers."""
    table, out = given.keep / f"{name}.csv", given.keep / f"{name}.answered.csv"
    if not out.exists() or len(read_table(out)) < len(rows):
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["text"], *([row["text"]] for row in rows)])
        command = [STREAMGEN, "generate", "--records", "csv", "-i", table, "--output-file", out]
        command += ["--overwrite", "--threads", str(given.threads)]
        subprocess.run([*command, *flags, prompt], check=True)
    return read_table(out)[: len(rows)]


def peer_answers(given, name, prompt, rows, constraint):
    """What llama-server says about each row."""
    kept = given.keep / f"{name}.peer.json"
    answers = json.loads(kept.read_text()) if kept.exists() else []
    if len(answers) >= len(rows):
        return answers[: len(rows)]
    options = {"temperature": 0, "chat_template_kwargs": {"enable_thinking": False}, **constraint}
    flags = ["-m", chat_model(DEFAULT_CHAT_MODEL), "-t", given.threads, "-c", 2048, "-np", 1]
    with serving(llama_command("llama-server"), *flags) as server:
        for row in rows[len(answers) :]:
            messages = [{"role": "user", "content": prompt.format(text=row["text"])}]
            reply = complete(server, {"messages": messages, **options})
            answers.append(reply["choices"][0]["message"]["content"].strip())
            kept.write_text(json.dumps(answers))
    return answers


def share(hits):
    return f"{sum(hits)} of {len(hits)} ({sum(hits) / max(1, len(hits)):.0%})"


def labels(given):
    for name, prompt in LABEL_PROMPTS.items():
        table = read_table(given.data / f"{name}.csv")
        choices = list(dict.fromkeys(row["label"] for row in table))
        rows = table[: given.rows]
        answered = our_answers(given, name, prompt, rows, [f"--choice={each}" for each in choices])
        pairs = list(zip(rows, answered, strict=True))
        right = [row["label"] == ours["answer"] for row, ours in pairs]
        sure = [(row, ours) for row, ours in pairs if float(ours["probability"]) > SURE]
        wrong = [row["label"] != ours["answer"] for row, ours in sure]
        print(f"{name}, ours: right {share(right)}; over {SURE} but wrong {share(wrong)}")
        if given.peer:
            grammar = "root ::= " + " | ".join(map(json.dumps, choices))
            answers = peer_answers(given, name, prompt, rows, {"grammar": grammar})
            right = [row["label"] == answer for row, answer in zip(rows, answers, strict=True)]
            print(f"{name}, llama-server: right {share(right)}")


def fields(given):
    rows = read_table(given.data / "bookings.csv")[: given.rows]
    names = [name for name in rows[0] if name != "text"]
    for kind in ("str", "quote"):
        listed = ", ".join(f"{name} {kind}" for name in names)
        flags = ["--json-schema", listed]
        answers = our_answers(given, f"bookings-{kind}", FIELDS_PROMPT, rows, flags)
        report_fields(f"ours, as {kind}", names, rows, answers)
    if given.peer:
        schema = {
            "type": "object",
            "properties": {name: {"type": ["string", "null"]} for name in names},
            "required": names,
            "additionalProperties": False,
        }
        form = {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}
        answers = peer_answers(given, "bookings", FIELDS_PROMPT, rows, form)
        report_fields("llama-server", names, rows, map(json.loads, answers))


def report_fields(who, names, rows, answers):
    """A field is found if either text contains the other, in any letter case."""
    filled, found = [], []
    for row, answer in zip(rows, answers, strict=True):
        for name in names:
            true, said = row[name].casefold(), (answer[name] or "").casefold()
            if true:
                found.append(bool(said) and (said in true or true in said))
            else:
                filled.append(bool(said))
    print(f"bookings, {who}: absent but filled {share(filled)}; present and found {share(found)}")


def questions(given):
    from questions import measure

    measure(given)


def main():
    parts = {part.__name__: part for part in (labels, fields, questions)}
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, help="use only the first rows of each table")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    if not parts.keys() >= set(given.parts):
        parser.error(f"the parts are: {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as scratch:
        given.keep = given.keep or Path(scratch)
        given.keep.mkdir(parents=True, exist_ok=True)
        for name in given.parts:
            parts[name](given)


if __name__ == "__main__":
    main()
