"""Runs each requested cell of the grid in a fork of its own: imports are paid once, and nothing else is shared.

Reads lines of [recipe, file, tokenizer folder, further arguments], and answers [seconds, added memory, result].
"""

import json
import os
import sys
import time

import recipes
from harness import anonymous_memory, scratch

import hf_textcorpora as htc


def run(recipe, path, tokenizer_folder, further, answer):
    tokenizer = htc.load_tokenizer(tokenizer_folder)
    with scratch() as cache:
        start = time.perf_counter()
        result = getattr(recipes, recipe)(path, tokenizer, str(cache), *further)
        os.write(answer, json.dumps([time.perf_counter() - start, result]).encode())


for line in sys.stdin:
    reading, writing = os.pipe()
    if not (child := os.fork()):
        run(*json.loads(line), writing)
        os._exit(0)
    os.close(writing)
    before, peak = anonymous_memory(os.getpid()), 0
    while not os.waitpid(child, os.WNOHANG)[0]:
        peak = max(peak, anonymous_memory(child))
        time.sleep(0.01)
    with open(reading) as pipe:
        seconds, result = json.load(pipe)
    print(json.dumps([seconds, max(peak - before, 0), result]), flush=True)
