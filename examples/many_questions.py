"""Calls from several threads share the model's batches."""

from concurrent.futures import ThreadPoolExecutor

from streamers.backends.llama import Generator

questions = [f"What is the capital of {country}?" for country in ("Italy", "Japan", "Egypt")]
with Generator("HuggingFaceTB/SmolLM2-135M-Instruct") as generator, ThreadPoolExecutor() as pool:
    for result in pool.map(
        lambda q: generator.generate(q, max_tokens=12, temperature=0), questions
    ):
        print(result.answer)
