"""Measures tool calls through the server, with a model that was trained for them.

Run it as: python benchmarks/tools.py [PART...]
The parts are loop and valid.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import NamedTuple

import jsonschema
from measure import STREAMGEN, llama_command, report
from servers import complete, serving

from streamers.backends.models import chat_model

MODEL = "ibm-granite/granite-4.0-350m"
CITIES = ["Oslo", "Lima", "Kyoto", "Cairo", "Perth", "Quito", "Porto", "Hanoi", "Accra", "Tartu"]
DAYS = ["Monday", "Tuesday", "Friday"]
CALLS = 200
QUESTIONS = [
    "What is the weather in {city}, in fahrenheit?",
    "Book a table for {count} in {city}, outdoors.",
    "Plan a trip of {count} days to {city} and Rome.",
    "Tell me a joke about {city}.",
]


def object_with(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


CITY = {"type": "string"}
SCHEMAS = {
    "get_weather": object_with(city=CITY, unit={"enum": ["celsius", "fahrenheit"]}),
    "book_table": object_with(
        city=CITY,
        guests={"type": "integer", "minimum": 1, "maximum": 12},
        outdoors={"type": "boolean"},
    ),
    "plan_trip": object_with(
        stops={
            "type": "array",
            "items": object_with(city=CITY, days={"type": "integer", "minimum": 1}),
            "minItems": 1,
            "maxItems": 3,
        }
    ),
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "description": name.replace("_", " "), "parameters": schema},
    }
    for name, schema in SCHEMAS.items()
]


class Loop(NamedTuple):
    seconds: float
    calls: int
    tokens_read: int
    tokens_written: int


def ten_turns():
    """Time ten questions in one conversation, each with a call, its result and an answer."""
    model = chat_model(MODEL)
    with (
        serving(STREAMGEN, "serve", "-m", model) as ours,
        serving(llama_command("llama-server"), "-m", model, "--jinja", "-c", 8192) as peer,
    ):
        loops = {"ours": [], "peer": []}
        for day in DAYS:
            for name, server in (("ours", ours), ("peer", peer)):
                loops[name].append(run_loop(server, day))
                print(f"{name}: {loops[name][-1]}", flush=True)
    seconds = [median(loop.seconds for loop in each) for each in loops.values()]
    report("ten tool turns, against llama-server --jinja", *seconds)


def run_loop(server, day):
    """The day opens the prompt, so that no round finds an earlier one in the server's cache."""
    messages = [{"role": "system", "content": f"{day} is today. Answer in one short sentence."}]
    usages = []

    def take_turn(max_tokens):
        body = {"messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": max_tokens}
        reply = complete(server, body)
        usages.append(reply["usage"])
        messages.append(reply["choices"][0]["message"])
        return messages[-1].get("tool_calls") or []

    started = time.perf_counter()
    for degrees, city in enumerate(CITIES, 11):
        messages.append({"role": "user", "content": f"What is the weather in {city}, in celsius?"})
        result = json.dumps({"degrees": degrees, "sky": "cloudy"})
        if calls := take_turn(max_tokens=100):
            for call in calls:
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            take_turn(max_tokens=30)
    return Loop(
        round(time.perf_counter() - started, 2),
        sum(message["role"] == "tool" for message in messages),
        sum(use["prompt_tokens"] - use["prompt_tokens_details"]["cached_tokens"] for use in usages),
        sum(use["completion_tokens"] for use in usages),
    )


def valid_calls():
    """Count the required calls that name a tool and follow its schema, sampled from all tokens."""

    def is_valid(number):
        city = CITIES[number // len(QUESTIONS) % len(CITIES)]
        question = QUESTIONS[number % len(QUESTIONS)].format(city=city, count=number % 19 + 2)
        body = {"messages": [{"role": "user", "content": question}], "max_tokens": 200}
        body |= {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
        body |= {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}
        (choice,) = complete(server, body)["choices"]
        calls = choice["message"].get("tool_calls")
        if calls and follows_its_schema(calls[0]["function"]):
            return True
        print(f"not valid: {choice}", flush=True)
        return False

    valid = 0
    with serving(STREAMGEN, "serve", "-m", MODEL) as server, ThreadPoolExecutor(16) as threads:
        for done, result in enumerate(threads.map(is_valid, range(CALLS)), 1):
            valid += result
            if done % 20 == 0:
                print(f"valid calls at temperature 1: {valid} of {done}", flush=True)


def follows_its_schema(function):
    validator = jsonschema.Draft202012Validator(SCHEMAS.get(function["name"], False))
    return validator.is_valid(json.loads(function["arguments"]))


PARTS = {"loop": ten_turns, "valid": valid_calls}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
