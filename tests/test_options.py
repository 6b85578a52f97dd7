"""An option is declared once, and everything that shows or takes it follows."""

import subprocess
import sys

import pytest
import typer.main

from foreshock.api.options import keywords_of
from foreshock.cli.app import app
from foreshock.settings import OPTIONS, Settings, flag
from foreshock.settings.options import Group, Topic, Use, declared_in, option
from tests import option_reference
from tests.commands import command


def commands(group=None, path=()):
    for name, each in (group or typer.main.get_command(app)).commands.items():
        yield from commands(each, (*path, name)) if hasattr(each, "commands") else [(" ".join((*path, name)), each)]


def test_the_reference_is_current():
    written = option_reference.PAGE.read_text(encoding="utf-8")
    assert written == option_reference.reference(), "run: python -m tests.option_reference"


def test_every_option_is_taken_by_something_that_exists():
    names = [name for name, _ in commands()]
    known = {*names, *(name.split()[0] for name in names), *option_reference.PYTHON}
    assert [each.name for each in OPTIONS if not each.users or set(each.users) - known] == []


def test_each_command_has_the_flags_that_are_declared_for_it():
    every = {flag(each.key) for each in OPTIONS}
    for name, shown in commands():
        declared = {flag(each.key) for each in OPTIONS if each.is_for(name) and each.has_flag}
        assert every & {parameter.opts[0] for parameter in shown.params} == declared, name


def test_every_group_that_declares_options_says_how_they_are_used():
    groups = [group for group in Settings.__mro__ if issubclass(group, Group) and group is not Group]
    for group in groups:
        inherited = {name for base in group.__bases__ for name in base.model_fields}
        assert "use" in vars(group) or set(group.model_fields) == inherited, group


def test_an_option_follows_its_group_unless_it_says_otherwise():
    class Tuning(Group):
        use = Use(Topic.STREAM, ("run", "mute"))

        plain: int = option(1, "Plain.")
        wider: float = option(0.5, "Wider.", also=("tail",), shapes_result=False)
        apart: str = option("", "Apart.", "CONFIG", only=("tail",))

    plain, wider, apart = declared_in(Tuning)
    assert (plain.metavar, plain.shapes_result, plain.is_for("mute add")) == ("N", True, True)
    assert (wider.users, wider.shapes_result) == (("run", "mute", "tail"), False)
    assert (apart.users, apart.shapes_result, apart.has_flag) == (("tail",), False, False)


def test_python_takes_a_commands_options_but_for_reading_and_output():
    assert {"model", "target", "key_table"} <= set(keywords_of("fit"))
    assert not {"out", "until", "timezone"} & set(keywords_of("fit"))


def test_the_help_has_panels_in_plain_words():
    assert Topic.FLEET in command("run", "--help")


@pytest.mark.parametrize(("words", "more"), [(["run", "--help"], set()), (["--help"], {"foreshock.settings"})])
def test_the_help_loads_no_heavy_library(words, more):
    heavy = {"numpy", "numba", "polars", "scipy", "torch", "faust", "aiohttp"} | more
    script = (
        f"import sys; from foreshock.cli.app import app; app({words}, standalone_mode=False); "
        f"sys.exit(' '.join({heavy} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
