"""The options that each part may read. `Settings` is every one of these, so mypy holds a part to its own."""

from foreshock.settings.fitting import BudgetAndSeed, Fitting
from foreshock.settings.paging import Paging
from foreshock.settings.reading import Observation, Reading
from foreshock.settings.retraining import Retraining
from foreshock.settings.risk import Risk
from foreshock.settings.running import KeyLimits, Named, Scoring


class TrainingSettings(Reading, Fitting, KeyLimits, Risk, Retraining): ...


class ProcessorSettings(Observation, BudgetAndSeed, KeyLimits, Scoring, Named, Risk, Paging): ...
