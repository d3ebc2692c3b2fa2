"""The result of `evaluate` and `validate`."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

from morphora.evaluation import methods, summary, tables
from morphora.evaluation.baselines import PIXELS
from morphora.evaluation.characteristics import exclusions
from morphora.evaluation.outcome import Outcome
from morphora.evaluation.protocol import Protocol
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import Table
from morphora.numerics.arrays import Array
from morphora.persistence.provenance import plain, versions
from morphora.scores.classes import ClassPredictions
from morphora.scores.estimates import Difference
from morphora.scores.metrics import SCORES, Metrics


@dataclass(frozen=True)
class Evaluation:
    """The scores of one or more methods on the same folds. `evaluation[name]` is one method's.

    The first method's scores are attributes, such as `accuracy`, `auc`, `sensitivity` or `mae`.
    `notes` has all decisions and warnings, including those from loading the data.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv")
    >>> model = mo.AutoClassifier(views=["measures"], positive="thick")
    >>> result = mo.evaluate(model, data, cv=2, baseline=False)
    >>> result.sensitivity > 0.7, result.specificity > 0.7
    (True, True)
    >>> mo.write_table(result.prediction_columns(), "predictions.csv")
    """

    protocol: Protocol
    outcomes: dict[str, Outcome]
    settings: dict[str, Any]
    _own_notes: list[Note]
    _data_notes: list[Note]
    _subgroups: dict[str, Array]

    def __getitem__(self, method: str | None) -> Outcome:
        """Return the outcome of a method. None stands for the first."""
        if method is not None and method not in self.outcomes:
            raise InputError(f"No method is named {method!r}; expected one of {[*self.outcomes]}.")
        return self.outcomes[self.method if method is None else method]

    def __getattr__(self, score: str) -> float | None:
        if score not in SCORES:
            raise AttributeError(f"An Evaluation has no attribute {score!r}.")
        estimate = self[None].metrics.estimate(score)
        return None if estimate is None else float(estimate.value)

    @property
    def method(self) -> str:
        """The name of the first method, whose scores are the main result."""
        return next(iter(self.outcomes))

    @property
    def notes(self) -> list[Note]:
        outcome = self[None]
        cautions = [line for each in outcome.answers for line in each["cautions"]]
        doubts = [*self.protocol.task.doubts(outcome.metrics), *summary.model_doubts(outcome)]
        notes = [*self._data_notes, *self._own_notes]
        return list(dict.fromkeys([*notes, *(Note(line, "doubt") for line in doubts + cautions)]))

    @property
    def positive(self) -> Any:
        """The positive class for sensitivity and specificity, or None if it is not known."""
        found = self[None].predictions
        index = found.positive if isinstance(found, ClassPredictions) else None
        return None if index is None else self.classes[index]

    @cached_property
    def subgroups(self) -> dict[str, dict[str, Metrics]]:
        """The first method's scores in each subgroup that was asked for, by column and value."""
        tested = self.protocol.tested
        return {name: self[None].by(own[tested]) for name, own in self._subgroups.items()}

    @property
    def classes(self) -> list[Any]:
        return list(self.protocol.classes.tolist())

    def paired_test(self, first: str, second: str) -> dict[str, Difference]:
        """Return each score of `first` minus that of `second`, with an interval and a p-value."""
        return self[first].metrics.less(self[second].metrics)

    def prediction_columns(self, method: str | None = None) -> dict[str, list[Any]]:
        """Return the held-out answers under the names that `morphora predict` gives its columns.

        Then come `truth`, `fold`, any `group`, `site` and `overlap`, and the columns of the
        user's table that give the ID, the site and the split.
        """
        outcome, protocol = self[method], self.protocol
        data, answers = protocol.data[protocol.tested], outcome.predictions.columns()
        truth = answers.pop("truth")
        overlap = protocol.overlap if protocol.has_test_set else None
        known = {
            "fold": protocol.fold_of,
            "group": data.groups,
            "site": data.sites,
            "overlap": overlap,
        }
        columns = {
            "name": data.names,
            **answers,
            "unfamiliar": outcome.unfamiliar.tolist(),
            "truth": truth,
            **{name: values.tolist() for name, values in known.items() if values is not None},
        }
        given = data.identifiers(truth=True)
        return columns | {header: own for header, own in given.items() if header not in columns}

    def predictions(self, method: str | None = None) -> list[dict[str, Any]]:
        """Return a row for each tested sample, as predicted by the model that had not seen it.

        The keys are those of `prediction_columns`: `label` is the answer, beside the `truth`.
        """
        return _rows(self.prediction_columns(method))

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values: the first method's scores, then all of them under `methods`."""
        protocol, labels, classes = self.protocol, self.protocol.data.y, self.classes
        scores = {name: self._method_dict(name) for name in self.outcomes}
        columns, names = self.prediction_columns(), protocol.task.json_names(protocol.classes)
        return scores[self.method] | {
            "method": self.method,
            "classes": classes,
            "positive": self.positive,
            "protocol": "test set" if protocol.has_test_set else "cross-validation",
            "overlap": int(protocol.overlap.sum()),
            "site_predicts_label": protocol.site_predicts,
            "methods": scores,
            "locked": protocol.is_locked,
            "subgroups": {
                name: {level: each.to_dict() for level, each in parts.items()}
                for name, parts in self.subgroups.items()
            },
            "left_out": exclusions(self._data_notes),
            "methods_paragraph": self.methods_paragraph(),
            "paired_tests": [
                {"first": first, "second": second}
                | {name: _plain(lead) for name, lead in self.paired_test(first, second).items()}
                for first, second in combinations(self.outcomes, 2)
            ],
            "copies": [list(map(protocol.name, each)) for each in protocol.duplicates.sets()],
            "conflicts": [
                [{"name": protocol.name(index), "label": labels[index].item()} for index in each]
                for each in protocol.conflicts
            ],
            "predictions": _rows({names.get(k, k): v for k, v in columns.items()}),
            "notes": [{"kind": note.kind, "text": str(note)} for note in self.notes],
            "summary": self.summary(),
            "settings": self.settings,
            "versions": versions(),
        }

    def summary(self) -> list[str]:
        """Say in plain sentences what was done and found."""
        doubts = [note for note in self.notes if note.is_warning]
        return list(dict.fromkeys([*summary.sentences(self.outcomes), *self._own_notes, *doubts]))

    def methods_paragraph(self) -> str:
        """Describe what was run, as a draft for the methods of a paper."""
        return methods.paragraph(self.outcomes, list(self._subgroups), self._data_notes)

    def tables(self) -> dict[str, Table]:
        """Return the header and rows of each table of scores, as text, by title."""
        return tables.tables(self.outcomes, self.subgroups, self._subgroups, self._data_notes)

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def _method_dict(self, name: str) -> dict[str, Any]:
        outcome, lead = self[name], None
        if PIXELS in self.outcomes and name != PIXELS:
            pair = (name, PIXELS) if SCORES[outcome.predictions.MAIN].rises else (PIXELS, name)
            lead = _plain(self.paired_test(*pair)[outcome.predictions.MAIN])
        parts = {k: getattr(outcome, k) for k in ("per_group", "without_overlap", "within_sites")}
        return outcome.metrics.to_dict() | {
            **{key: metrics and metrics.to_dict() for key, metrics in parts.items()},
            "per_site": {site: each.to_dict() for site, each in outcome.per_site.items()} or None,
            "gain_over_baseline": lead,
            "p_value": outcome.p_value,
            "chosen": plain(outcome.chosen) if outcome.method.sweep else None,
        }


def _rows(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _plain(lead: Difference) -> dict[str, Any]:
    return {"value": lead.value, "interval": [lead.low, lead.high], "p_value": lead.p_value}
