"""The result of `evaluate`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from morphora.evaluation import summary
from morphora.evaluation.metrics import Estimate
from morphora.evaluation.outcome import Outcome, gains
from morphora.evaluation.protocol import Protocol
from morphora.runtime.errors import InputError
from morphora.runtime.provenance import plain, versions
from morphora.runtime.wording import Table


@dataclass(frozen=True)
class Evaluation:
    """The scores of one or more methods on the same folds. `evaluation[name]` is one method's."""

    protocol: Protocol
    outcomes: dict[str, Outcome]
    settings: dict[str, Any]
    notes: list[str]

    def __getitem__(self, method: str | None) -> Outcome:
        """Return the outcome of a method. None stands for the first."""
        if method is not None and method not in self.outcomes:
            raise InputError(f"No method is named {method!r}; expected one of {[*self.outcomes]}.")
        return self.outcomes[self.method if method is None else method]

    @property
    def method(self) -> str:
        """The name of the first method, whose scores are the headline."""
        return next(iter(self.outcomes))

    @property
    def classes(self) -> list[Any]:
        return list(self.protocol.classes.tolist())

    @property
    def accuracy(self) -> float:
        return self[None].metrics.accuracy.value

    @property
    def balanced_accuracy(self) -> float:
        return self[None].metrics.balanced_accuracy.value

    @property
    def auc(self) -> float | None:
        auc = self[None].metrics.auc
        return None if auc is None else auc.value

    @cached_property
    def gains(self) -> dict[str, Estimate]:
        """Each method's lead in balanced accuracy over the pixel baseline."""
        return gains(self.outcomes)

    def predictions(self, method: str | None = None) -> list[dict[str, Any]]:
        """Return a row for each tested image, as predicted by the model that had not seen it."""
        outcome, protocol, classes = self[method], self.protocol, self.classes
        data, found = protocol.data, outcome.predictions
        kind = "probability" if outcome.has_probabilities else "score"
        columns = [f"{kind}_{label}" for label in classes]
        return [
            {
                "name": data.names[index],
                "label": classes[found.truth[row]],
                "predicted": classes[found.predicted[row]],
                **dict(zip(columns, found.scores[row].tolist(), strict=True)),
                "unfamiliar": bool(outcome.unfamiliar[row]),
                "fold": int(protocol.fold_of[row]),
                **({} if data.groups is None else {"group": data.groups[index].item()}),
                **({"overlap": bool(protocol.overlap[row])} if protocol.has_test_set else {}),
            }
            for row, index in enumerate(protocol.tested)
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values: the first method's scores, then all of them under `methods`."""
        protocol, labels = self.protocol, self.protocol.data.y
        methods = {name: self._method_dict(name) for name in self.outcomes}
        return methods[self.method] | {
            "method": self.method,
            "classes": self.classes,
            "protocol": "test set" if protocol.has_test_set else "cross-validation",
            "overlap": int(protocol.overlap.sum()),
            "methods": methods,
            "copies": [
                [protocol.name(index) for index in each] for each in protocol.duplicates.sets()
            ],
            "conflicts": [
                [{"name": protocol.name(index), "label": labels[index].item()} for index in each]
                for each in protocol.conflicts
            ],
            "predictions": self.predictions(),
            "summary": self.summary(),
            "settings": self.settings,
            "versions": versions(),
        }

    def summary(self) -> list[str]:
        """Say in plain sentences what was done and found."""
        return [*summary.sentences(self.outcomes, self.gains), *self.notes]

    def tables(self) -> dict[str, Table]:
        """Return the header and rows of each table of scores, as text, by title."""
        return summary.tables(self.outcomes)

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def _method_dict(self, name: str) -> dict[str, Any]:
        outcome, classes, lead = self[name], self.classes, self.gains.get(name)
        per_group, unseen = outcome.per_group, outcome.without_overlap
        return outcome.metrics.to_dict(classes) | {
            "per_group": per_group and per_group.to_dict(classes),
            "without_overlap": unseen and unseen.to_dict(classes),
            "gain_over_baseline": lead and {"value": lead.value, "interval": [lead.low, lead.high]},
            "p_value": outcome.p_value,
            "chosen": plain(outcome.chosen) if outcome.method.sweep else None,
        }
