import pytest

from foreshock.basics.durations import DAY, HOUR
from foreshock.basics.errors import InputError
from foreshock.settings import load_settings


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "foreshock.toml").write_text(text, encoding="utf-8")
        return tmp_path / "foreshock.toml"

    return write


def test_flags_beat_variables_which_beat_the_file(config, monkeypatch):
    monkeypatch.setenv("FORESHOCK_KEY_TTL", "2h")
    monkeypatch.setenv("FORESHOCK_SEED", "2")
    settings = load_settings(config('\ufeffkey-ttl = "1h"\nseed = 1\nfalse_alarms = "2/d"'), seed="3")
    assert (settings.key_ttl, settings.seed, settings.false_alarms) == (2 * HOUR, 3, (2, DAY))


def test_a_repeatable_option_takes_one_value_or_a_list(config, monkeypatch):
    monkeypatch.setenv("FORESHOCK_END_LABEL", "done, really")
    settings = load_settings(config('target = ["a*", "b"]\nhorizon = "1h"'))
    assert (settings.target, settings.horizon, settings.end_label) == (("a*", "b"), (HOUR,), ("done, really",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('latenes = "1s"', "no option 'latenes'; did you mean 'lateness'"),
        ("lateness = 5", "--lateness: '5' is not a duration"),
        ("lateness = ", "cannot read the config file"),
    ],
)
def test_a_wrong_config_is_named(config, text, message):
    with pytest.raises(InputError, match=message):
        load_settings(config(text))


def test_a_variable_holds_mappings_as_json(monkeypatch):
    monkeypatch.setenv("FORESHOCK_MAPPING", '[{"match": "*.log", "time-unit": "ms"}]')
    assert [(each.match, each.time_unit) for each in load_settings().mapping] == [("*.log", "ms")]
    monkeypatch.setenv("FORESHOCK_MAPPING", "[{")
    with pytest.raises(InputError, match="mapping"):
        load_settings()
