"""How often the default model names the next label, beside a first-order Markov chain, as a Markdown table.

python -m benchmarks.next_label [LOG...]
"""

import sys
from collections import Counter, defaultdict

import numpy as np

from benchmarks.graphical_accuracy import HELD_OUT, LOGS, SLOW, read
from benchmarks.harness import DATA
from foreshock.models.derived.evaluation import evaluate
from foreshock.settings import make_settings
from foreshock.streams.training.fitting import train


def transitions(log):
    scored = np.flatnonzero(log.scored)
    return zip(log.labels[log.batch.instant_starts()[scored] - 1].tolist(), log.labels[scored].tolist(), strict=True)


def chain_accuracy(training, held_out):
    following = defaultdict(Counter)
    for last, label in transitions(training):
        following[last][label] += 1
    likeliest = {last: counts.most_common(1)[0][0] for last, counts in following.items()}
    return np.mean([likeliest.get(last, training.counts.argmax()) == label for last, label in transitions(held_out)])


def main():
    print("| Log | Markov chain | `auto` |\n|-|-:|-:|")
    for name in sys.argv[1:] or [name for name in LOGS if name not in SLOW]:
        training, held_out = read(name).split(HELD_OUT)
        fitted = train(training, make_settings(**LOGS[name]))
        ours = evaluate(fitted.model, held_out, fitted.chain).accuracy
        print(f"| {name} | {chain_accuracy(training, held_out):.1%} | {ours:.1%} |", flush=True)


if __name__ == "__main__" and DATA:
    main()
