"""What the user says of the keys: which are in service, how they are grouped, and which are linked."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from foreshock.basics.text import matches

WHOLE_FLEET = "*"
"""The name of the group that every key is in."""
SERVICE = pl.Schema({"key": pl.String, "since": pl.Int64, "until": pl.Int64})
LINKS = pl.Schema({"key": pl.String, "other": pl.String})


@dataclass(frozen=True, eq=False)
class Fleet:
    keys: pl.DataFrame = field(default_factory=SERVICE.to_frame)
    """The key table: `SERVICE`, and then for each `--group` the key's group there, like `site=south`, or null."""
    links: pl.DataFrame = field(default_factory=LINKS.to_frame)
    """Each link in both directions."""
    attributes: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The key table's other columns as text, row for row."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The attributes that were taken away, and why."""

    def without(self, reasons: dict[str, str]) -> "Fleet":
        """Less these attributes. It keeps the version, which stands for the files as they were read."""
        if not reasons:
            return self
        fleet = replace(self, attributes=self.attributes.drop(list(reasons)), left_out=self.left_out | reasons)
        vars(fleet)["version"] = self.version
        return fleet

    @property
    def group_columns(self) -> list[str]:
        return self.keys.columns[len(SERVICE) :]

    def members(self, glob: str) -> frozenset[str]:
        """The keys of the groups that match. It must name their column, or `s*` would take in all of `site=`."""
        if "=" not in glob:
            return frozenset()
        if glob not in self._members:
            columns = [self.keys[name] for name in self.group_columns]
            groups = [[group for group in column.drop_nulls().unique() if matches(group, glob)] for column in columns]
            keys = (self.keys["key"].filter(column.is_in(its)) for column, its in zip(columns, groups, strict=True))
            self._members[glob] = frozenset(key for some in keys for key in some)
        return self._members[glob]

    @cached_property
    def _members(self) -> dict[str, frozenset[str]]:
        return {}

    @cached_property
    def version(self) -> str:
        """A digest of the content. Empty where nothing was said."""
        if self.keys.is_empty() and self.links.is_empty():
            return ""
        tables = (table.write_csv() for table in (self.keys, self.links, self.attributes) if table.width)
        return hashlib.sha256("".join(tables).encode()).hexdigest()[:12]


NO_FLEET = Fleet()
