"""The options that each part may read. `Settings` is every one of these, so mypy holds a part to its own."""

from foreshock.settings.counting import Counting
from foreshock.settings.fitting import BudgetAndSeed, Fitting
from foreshock.settings.paging import Paging
from foreshock.settings.reading import Observation, Reading, Zoned
from foreshock.settings.retraining import Retraining
from foreshock.settings.risk import Risk
from foreshock.settings.running import KeyLimits, Named, Scoring
from foreshock.settings.serving import Linking


class _Watching(KeyLimits, Risk, Counting):
    @property
    def spared_labels(self) -> tuple[str, ...]:
        """Globs that see a template as it was written: what one of them matches is never merged out of its sight."""
        return *self.target, *self.end_label


class TrainingSettings(Reading, Fitting, _Watching, Retraining): ...


class ProcessorSettings(Observation, Zoned, BudgetAndSeed, _Watching, Scoring, Named, Paging, Linking): ...
