"""Commands that make and use a saved model."""

import json
from dataclasses import asdict

import typer

from foreshock.basics.durations import SECOND, describe_duration
from foreshock.cli.console import note, results, terminal_feedback
from foreshock.cli.options import SavedModel, Settings, Sources, command, required
from foreshock.models.registry import model_class

commands = typer.Typer()


@command(commands, "fit")
def fit(sources: Sources, settings: Settings) -> None:
    """Learn and calibrate a model, and save it as the folder --out. Print the rules that --incidents taught."""
    from foreshock.connectors.reading import open_log
    from foreshock.connectors.rules import as_toml
    from foreshock.streams.store.model_folders import check_model_folder, save_model
    from foreshock.streams.training.fitting import train
    from foreshock.streams.training.fleet_checks import fleet_of
    from foreshock.streams.training.logs import read_log

    out = required(settings.out, "--out")
    check_model_folder(out)
    model_class(settings.model)
    with terminal_feedback() as feedback, open_log(sources, settings, feedback) as source:
        stop = source.position(source.clock.parse(settings.until, "--until")) if settings.until else None
        fleet = fleet_of(source, settings, feedback)
        fitted = train(read_log(source, settings, stop, feedback, fleet), settings, feedback, fleet=fleet)
    save_model(fitted, out)
    learned = f"{fitted.origin.events:,} events with {fitted.model.basis.own:,} labels"
    note(f"Saved {fitted.model.name} model {fitted.version} to {out}, learned from {learned}.")
    print(as_toml(fitted.rules), end="")


@command(commands, "evaluate")
def evaluate(model: SavedModel, sources: Sources, settings: Settings) -> None:
    """Score a saved model on a log, with no online learning."""
    from foreshock.connectors.reading import open_log
    from foreshock.models.derived import evaluation
    from foreshock.streams.state.fleet_index import with_context
    from foreshock.streams.store.model_folders import load_model
    from foreshock.streams.training.fleet_checks import fleet_of
    from foreshock.streams.training.logs import build_log
    from foreshock.streams.training.saved_models import check_fits, check_topology

    fitted = load_model(model)
    with terminal_feedback() as feedback, open_log(sources, settings, feedback) as source:
        check_fits(fitted, settings, source.clock.dated)
        check_topology(fitted, fleet := fleet_of(source, settings, feedback))
        events = with_context(source.slice(0, source.count), fleet)
        log = build_log(events, settings, source.clock.dated, fitted.model.basis, merging=fitted.merging)
        if settings.since:
            log = log.since(source.clock.parse(settings.since, "--since") - 1)
        feedback.progress("Scoring", 0)
        found = evaluation.evaluate(fitted.model, log, fitted.chain, fitted.network)
    if settings.as_json:
        print(json.dumps(asdict(found)))
        return
    wait_error = "none forecast" if found.wait_error is None else describe_duration(found.wait_error * SECOND)
    results.print(
        f"Events scored       {found.events:,}\n"
        f"Log-likelihood      {found.log_likelihood:.4f} nats per event\n"
        f"Gain over poisson   {found.gain_over_poisson:+.4f} nats per event\n"
        f"Next label right    {found.accuracy:.1%}\n"
        f"Median wait error   {wait_error}\n"
        f"Time rescaling      distance {found.rescaling_distance:.3f} (0 is a perfect fit), p = {found.rescaling_p:.2g}"
    )


@command(commands, "simulate")
def simulate(model: SavedModel, settings: Settings) -> None:
    """Draw events from a saved model into the file --out: CSV, JSON Lines or Parquet."""
    from foreshock.connectors.reading import write_events
    from foreshock.streams.store.model_folders import load_model
    from foreshock.streams.training import simulation

    out, span, fitted = required(settings.out, "--out"), required(settings.span, "--span"), load_model(model)
    events = simulation.simulate(fitted, settings.keys, span, settings.seed)
    write_events(out, events, fitted.model.basis.dated)
    note(f"Wrote {events.height:,} simulated events to {out}.")
