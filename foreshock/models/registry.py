"""Every model by name. A module is imported only when its model is used."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from foreshock.errors import InputError

if TYPE_CHECKING:
    from foreshock.models.contract import Model

MODELS = {
    "auto": "graphical.auto:Auto",
    "poisson": "graphical.poisson:Poisson",
    "pgem": "graphical.pgem:Pgem",
    "ogem": "graphical.ogem:Ogem",
    "ogem-tree": "graphical.ogem:OgemTree",
    "ogem-tree-w": "graphical.ogem:OgemTreeW",
    "pcim": "graphical.pcim:Pcim",
    "poisson-net": "graphical.poisson_net:PoissonNet",
    "hawkes": "graphical.hawkes.model:Hawkes",
    "hawkes-kernels": "graphical.hawkes.model:HawkesKernels",
    "rmtpp": "neural.rmtpp:Rmtpp",
    "nhp": "neural.nhp:Nhp",
    "rppn": "neural.rppn:Rppn",
    "mcn-gem": "neural.mcn_gem:McnGem",
    "sahp": "neural.sahp:Sahp",
    "thp": "neural.thp:Thp",
    "latent-graph": "neural.latent_graph:LatentGraph",
    "cause": "neural.cause:CauseModel",
    "neural": "neural.best:Neural",
    "lantern": "diffusion.lantern:Lantern",
    "lantern-rnn": "diffusion.lantern:LanternRnn",
    "lantern-pr": "diffusion.lantern:LanternPr",
}


def needs_torch(name: str) -> bool:
    return MODELS[name].startswith(("neural.", "diffusion."))


def is_available(name: str) -> bool:
    return not needs_torch(name) or find_spec("torch") is not None


def model_class(name: str) -> "type[Model]":
    if name not in MODELS:
        raise InputError(f"there is no model named {name!r}; the names are {', '.join(MODELS)}")
    if not is_available(name):
        raise InputError(f"the model {name} needs PyTorch: install Foreshock with its extra, foreshock[neural]")
    module, attribute = MODELS[name].split(":")
    found: type[Model] = getattr(import_module(f"foreshock.models.{module}"), attribute)
    return found
