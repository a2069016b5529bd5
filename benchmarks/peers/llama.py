"""GGUF THREADS TOKENS chat|raw PROMPT: llama-cpp-python's `Llama`, with stdin before the prompt."""

import sys

from llama_cpp import Llama

path, threads, tokens, mode, prompt = sys.argv[1:]
model = Llama(
    path,
    n_ctx=8192,
    flash_attn=True,
    n_threads=int(threads),
    n_threads_batch=int(threads),
    verbose=False,
)
if piped := sys.stdin.read():
    prompt = f"{piped}\n\n{prompt}"
options = {"max_tokens": int(tokens), "temperature": 0, "stream": True}
if mode == "raw":
    for part in model.create_completion(prompt, **options):
        print(part["choices"][0]["text"], end="", flush=True)
else:
    for part in model.create_chat_completion([{"role": "user", "content": prompt}], **options):
        print(part["choices"][0]["delta"].get("content", ""), end="", flush=True)
