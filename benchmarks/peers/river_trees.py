"""River's HalfSpaceTrees, scoring and learning. Both jobs print JSON.

speed            events per CPU-second on 20 features
scores LOG N     each event's score, for a log whose labels are N whole numbers
"""

import csv
import json
import math
import random
import sys
import time

from river.anomaly import HalfSpaceTrees


def speed(events=60_000, features=20):
    rng, trees = random.Random(0), HalfSpaceTrees(seed=0)
    samples = [{feature: rng.random() for feature in range(features)} for _ in range(events)]
    started = time.process_time()
    for sample in samples:
        trees.score_one(sample)
        trees.learn_one(sample)
    return events / (time.process_time() - started)


def scores(path, labels):
    """The features are the event's label, and the key's time since any event and since each label, on a log scale."""
    trees, latest, found = HalfSpaceTrees(n_trees=25, seed=0), {}, []
    with open(path, newline="") as file:  # noqa: PTH123
        for row in csv.DictReader(file):
            now, label, last = float(row["time"]), int(row["label"]), latest.setdefault(row["key"], {})
            ages = [now - last.get(each, -math.inf) for each in ("any", *range(int(labels)))]
            sample = [min(math.log1p(age) / math.log(1e6), 1) for age in ages]
            sample = dict(enumerate([*sample, *(float(label == each) for each in range(int(labels)))]))
            found.append(float(trees.score_one(sample)))
            trees.learn_one(sample)
            last["any"] = last[label] = now
    return found


if __name__ == "__main__":
    print(json.dumps({"speed": speed, "scores": scores}[sys.argv[1]](*sys.argv[2:])))
