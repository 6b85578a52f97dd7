"""EasyTPP's speed with its default sizes and sampler. Usage: easytpp.py NHP|THP LOGS.npz BATCH..."""

import itertools
import json
import sys
import time

import numpy as np
import torch
from easy_tpp.config_factory import ModelConfig
from easy_tpp.model import BaseModel


def inputs(times, labels):
    times, length = torch.tensor(times, dtype=torch.float32), times.shape[1]
    return {
        "time_seqs": times,
        "time_delta_seqs": times.diff(prepend=times[:, :1]),
        "type_seqs": torch.tensor(labels),
        "seq_non_pad_mask": torch.ones(times.shape, dtype=torch.bool),
        "attention_mask": torch.ones(length, length, dtype=torch.bool).triu(1).expand(len(times), -1, -1),
    }


def cpu_seconds(work, repeats):
    work()
    started = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - started) / repeats


def main(name, path, *batch_sizes):
    torch.set_num_threads(1)
    logs = np.load(path)
    times, labels = logs["times"], logs["labels"]
    count = int(labels.max()) + 1
    sizes = {"num_event_types": count, "num_event_types_pad": count + 1, "event_pad_index": count}
    model = BaseModel.generate_model_from_config(ModelConfig(model_id=name, thinning={"num_sample": 1}, **sizes))
    optimizer = torch.optim.Adam(model.parameters())

    def training(size):
        batches = [inputs(times[i : i + size], labels[i : i + size]) for i in range(0, len(times) - size + 1, size)]
        following = itertools.cycle(batches)

        def step():
            optimizer.zero_grad()
            loss, events = model.loglike_loss(**next(following))
            (loss / events).backward()
            optimizer.step()

        return size * (times.shape[1] - 1) / cpu_seconds(step, 2 * len(batches))

    speeds = [training(int(size)) for size in batch_sizes]
    model.eval()
    # One key a call: with more, EasyTPP's cost for each goes up.
    history = inputs(logs["long_times"], logs["long_labels"])
    with torch.no_grad():
        forecasts = 1 / cpu_seconds(lambda: model.predict_one_step_at_every_event(**history), 20)
    parameters = sum(parameter.numel() for parameter in model.parameters())
    print(json.dumps({"parameters": parameters, "training": speeds, "forecasts": forecasts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
