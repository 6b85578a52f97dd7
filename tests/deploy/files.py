from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def load(name):
    """A YAML or JSON file in deploy/."""
    return yaml.safe_load((DEPLOY / name).read_text(encoding="utf-8"))


SERVICES = load("compose.yaml")["services"]
RULES = [rule for group in load("prometheus/rules.yml")["groups"] for rule in group["rules"]]
