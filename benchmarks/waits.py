"""Forecast waits on public logs, as the stream corrects them and as the model alone gives them.

python -m benchmarks.waits [LOG...]

It takes each log's first 40,000 events, two warm-ups, and a forecast after each event. The loss is the pinball loss
of p10, p50 and p90, over that of the model alone. Waits and forecasts are both cut at the end of the log.
"""

import warnings
from unittest.mock import patch

import numpy as np
import polars as pl

import foreshock
from benchmarks.harness import DATA, chosen
from foreshock.streams.engine.waits import WaitCalibration

LOGS = (
    *("cern_converters", "lanl_system20", "hdfs_hosts", "pcic_18v_wireless", "pcic_24v_microwave", "sepsis"),
    *("gpu_cluster_faults", "azure_pdm", "montco_911", "nyc_flights", "usgs_quakes_2018"),
)
EVENTS, WARMUPS, QUANTILES = 40_000, (0.3, 0.6), np.array([0.1, 0.5, 0.9])


def uncorrected(self, events, learnable, made, waits):
    return waits, np.zeros(len(waits))


def judged(model, past, later, end):
    """The loss in log seconds and in seconds, and the share of waits below each quantile that the log reaches."""
    monitor = foreshock.Monitor(model, past, forecast_every="event")
    made = pl.concat([monitor.feed(later).forecasts, monitor.flush(end).forecasts])
    gaps = made.select(pl.col("t").shift(-1).over("key") - pl.col("t")).fill_null(np.inf).to_numpy()
    waits = made["wait"].struct.unnest().fill_null(np.inf).to_numpy()
    left = np.maximum(made["t"].max() - made["t"].to_numpy()[:, None], 1e-9)
    came, said = np.minimum(gaps, left), np.minimum(waits, left)
    losses = [np.maximum(QUANTILES * e, (QUANTILES - 1) * e).mean() for e in (np.log(came / said), came - said)]
    return np.array(losses), np.mean(gaps <= waits, axis=0, where=waits < left)


def main():
    warnings.simplefilter("ignore", foreshock.InputWarning)
    for name in chosen(LOGS):
        rows = pl.read_csv(DATA / name / "events.csv.gz", infer_schema=False, columns=["key", "label", "time"])
        frame = foreshock.read_events(rows.head(EVENTS)).frame
        end = frame["time"][-1] if frame["time"].dtype == pl.Datetime else frame["time"][-1].total_seconds()
        for warmup in WARMUPS:
            cut = frame["time"].search_sorted(frame["time"][int(warmup * len(frame))], "left")
            past, later = frame[:cut], frame[cut:]
            job = foreshock.fit(past), past, later, end
            losses, below = judged(*job)
            with patch.object(WaitCalibration, "correct", uncorrected):
                own_losses, own_below = judged(*job)
            print(
                f"{name}, warm-up {warmup:.0%}: below {own_below.round(2)}, corrected {below.round(2)}; "
                "loss {:.2f} in log seconds, {:.2f} in seconds".format(*losses / own_losses),
                flush=True,
            )


if __name__ == "__main__" and DATA:
    main()
