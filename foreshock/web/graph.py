"""The part of a model's graph that a page can use."""

import heapq
import math
from typing import Any

from foreshock.models.contract import PointProcess

MOST_EDGES, MOST_LABELS, MOST_RULES = 2_000, 2_000, 24_000
"""The labels share the rules alike."""


def describe_graph(model: PointProcess | str) -> dict[str, Any]:
    """The strongest edges, and their labels before the commonest others. Text in place of a model says why not."""
    if isinstance(model, str):
        return {"remark": model, "total_labels": 0, "linked_labels": 0, "total_edges": 0, "labels": [], "edges": []}
    found = model.edges()
    selected = [edge for edge in found or () if edge.selected]
    edges = heapq.nlargest(MOST_EDGES, selected, key=lambda edge: edge.score)
    counts, rules = dict(zip(model.basis.names, model.basis.counts.tolist(), strict=True)), model.rules()
    labels = dict.fromkeys(label for edge in edges for label in (edge.cause, edge.effect))
    others = (label for label in counts if label not in labels)
    listed = [*labels, *heapq.nlargest(MOST_LABELS - len(labels), others, key=counts.__getitem__)]
    most = MOST_RULES // max(len(listed), 1)
    return {
        "remark": f"the model {model.name} has no graph" if found is None else None,
        "total_labels": len(counts),
        "linked_labels": model.basis.context,
        "total_edges": len(selected),
        "labels": [
            {"label": label, "events": counts.get(label, 0)}
            | {"rules": rules.get(label, [])[:most], "total_rules": len(rules.get(label, []))}
            for label in listed
        ],
        "edges": [
            {"cause": edge.cause, "effect": edge.effect}
            | {name: _finite(getattr(edge, name)) for name in ("score", "sign", "lag", "ratio")}
            for edge in edges
        ],
    }


def _finite(value: float | None) -> float | None:
    return float(f"{value:.4g}") if value is not None and math.isfinite(value) else None
