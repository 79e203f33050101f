"""Cuts a language model over three workers, and kills one of them in mid-sentence."""

import argparse
import logging
import sys
import time

import stagewise
from workers import local_workers

KILL_AFTER_TOKENS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=120)
    given = parser.parse_args()
    logging.basicConfig(format=" [%(message)s]")
    chat = [{"role": "user", "content": given.question}]
    options = stagewise.GenerateOptions(max_tokens=given.max_tokens)

    with (
        local_workers(3) as workers,
        stagewise.LanguageModel(given.model, weights="q4", workers=list(workers)) as model,
    ):
        calm = model.generate(chat, **options)
        stream = model.stream(chat, **options)
        pause, last = 0.0, time.monotonic()
        for count, token in enumerate(stream, 1):
            pause, last = max(pause, time.monotonic() - last), time.monotonic()
            print(token.text, end="", flush=True)
            if count == min(KILL_AFTER_TOKENS, len(calm.ids)):
                list(workers.values())[1].kill()

        if stream.result().ids != calm.ids:
            sys.exit("\nThe tokens differ from those of the run before.")
        print(f"\n\nAll {len(calm.ids)} tokens equal those of a run with no loss.")
        print(f"The longest pause was {pause:.2f} s.")


if __name__ == "__main__":
    main()
