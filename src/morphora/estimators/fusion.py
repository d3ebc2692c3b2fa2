"""The classifier that weighs views of an image: kernels on their features, then matchers."""

from dataclasses import fields, replace
from typing import Any, ClassVar

import numpy as np

from morphora.estimators.base import Evidence, ImageClassifier
from morphora.features.augmentation import with_distortions
from morphora.features.explanation import Example, Reasons
from morphora.features.shape.matcher import ShapeMatcher
from morphora.features.table import fit_views
from morphora.features.view import Blocks, Options, Unlabelled, View
from morphora.images.image import Image, ImageLike
from morphora.learning.calibration import blend
from morphora.learning.committee import Committee, Trials, audition, refit
from morphora.learning.ridge import Trial
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.runtime.parallel import chunks

PILOT = 1200
_BATCH = 4096
_EXAMPLES = 8
# A share below this is only the floor that `blend` gives to every source.
_NO_SHARE = 1e-6


class ViewClassifier(ImageClassifier):
    """A subclass names its views and matchers, and this class learns how far to trust each.

    Views are fitted and weighed on a pilot sample, so that a block of features that does not help
    is never computed for the other images.

    Attributes
    ----------
    weights_
        Each block's share among the kernels; zero for those that were dropped.
    views_
        The views in use, each with the names of the blocks that it supplies.
    committee_, matchers_
        The sources of class scores. A matcher that got no weight runs only in explanations.
    """

    _with_offsets: ClassVar[bool] = True
    # Rows of the table of views.
    _views: ClassVar[tuple[str, ...]]

    def class_templates(self) -> dict[Any, list[Image]]:
        return {
            self.classes_[code].item(): templates
            for matcher in self.matchers_
            for code, templates in matcher.class_templates().items()
        }

    @property
    def _options(self) -> Options:
        names = [field.name for field in fields(Options) if hasattr(self, field.name)]
        return Options(**{name: getattr(self, name) for name in names})

    def _fit_views(self, sample: Unlabelled) -> list[tuple[View, Blocks]]:
        return fit_views(self._views, sample, self._options)

    def _fit(self, training: Training) -> Evidence:
        drawn = training.draw(PILOT)
        pilot = training.standing_for_all(drawn)
        fitted = self._fit_views(
            Unlabelled(pilot.samples, pilot.subjects, self.n_jobs, pilot.random_state)
        )
        self.views_ = [(view, list(blocks)) for view, blocks in fitted]
        blocks = {name: block for _, own in fitted for name, block in own.items()}
        self.weights_ = dict.fromkeys(blocks, 0.0)
        trials = audition(blocks, pilot)
        self._appoint(trials, pilot)
        if len(pilot) < len(training):
            blocks = self._completed(blocks, drawn, training)
            trials = refit(self.committee_, blocks, training)
            self._appoint(trials, training)
        elif len(extended := with_distortions(training)) > len(training):
            trials = self._better_with_copies(trials, blocks, training, extended)
            self._appoint(trials, training)

        scores = {name: trials[name].scores for name in self.committee_.members}
        verdict = self.committee_.verdict(scores)
        self.matchers_ = []
        names = self.committee_.block_names
        if matched := ShapeMatcher.fit(training, names, verdict, self._options):
            self.matchers_.append(matched[0])
            offered = scores | {matched[0].name: matched[1]}
            if blend(offered, training)[matched[0].name] > _NO_SHARE:
                scores = offered
        distances = {name: trial.distances for name, trial in trials.items()}
        return Evidence(scores, self.committee_.distances(distances))

    def _appoint(self, trials: Trials, training: Training) -> None:
        """Form the committee, and forget the blocks and views that it does without."""
        self.committee_ = Committee.of(trials, training)
        shares = {
            block: self.committee_.shares[name] * kernel.weight
            for name, member in self.committee_.members.items()
            for block, kernel in member.kernels.items()
        }
        self.weights_ = {name: shares.get(name, 0.0) for name in self.weights_}
        used = [(view, [name for name in names if name in shares]) for view, names in self.views_]
        self.views_ = [(view, names) for view, names in used if names]

    def _completed(self, known: Blocks, rows: Array, training: Training) -> Blocks:
        """Return the blocks in use for all of `training`, given them for some `rows`."""
        blocks = {}
        for name in self.committee_.block_names:
            blocks[name] = np.empty((len(training), known[name].shape[1]), np.float32)
            blocks[name][rows] = known[name]
        rest = np.setdiff1d(np.arange(len(training)), rows)
        for part in chunks(len(rest), _BATCH):
            for name, block in self._blocks(training.take(rest[part]).samples).items():
                blocks[name][rest[part]] = block
        return blocks

    def _better_with_copies(
        self, trials: Trials, blocks: Blocks, training: Training, extended: Training
    ) -> Trials:
        """Let each member learn from the copies, if it then does better on held-out originals."""
        count = len(training)
        blocks = self._completed(blocks, np.arange(count), extended)
        chosen = {}
        for name, trial in refit(self.committee_, blocks, extended).items():
            on_originals = Trial(trial.model, trial.scores[:count], trial.distances[:count])
            chosen[name] = min(trials[name], on_originals, key=lambda each: each.error(training))
        return chosen

    def _blocks(self, images: list[Any]) -> Blocks:
        blocks = {}
        for view, names in self.views_:
            blocks.update(view.features(images, names, self.n_jobs))
        return blocks

    def _kernel_evidence(self, blocks: Blocks) -> Evidence:
        scores, distances = {}, {}
        for name, member in self.committee_.members.items():
            scores[name], distances[name] = member.scores(blocks)
        return Evidence(scores, self.committee_.distances(distances))

    def _evidence(self, samples: list[Any]) -> Evidence:
        blocks = self._blocks(samples)
        evidence = self._kernel_evidence(blocks)
        verdict = self.committee_.verdict(evidence.scores)
        matched = {
            matcher.name: matcher.scores(samples, verdict, self.n_jobs)
            for matcher in self.matchers_
            if matcher.name in self.calibration_.weights
        }
        return replace(evidence, scores=evidence.scores | matched)

    def _reasons(self, image: ImageLike, best: int, second: int) -> Reasons:
        blocks = self._blocks([image])
        idle = [m.name for m in self.matchers_ if m.name not in self.calibration_.weights]
        parts: dict[str, dict[str, float]] = {name: {} for name in idle}
        gradients = {}
        says: dict[tuple[int, Any], float] = {}
        for name, member in self.committee_.members.items():
            contrast = np.zeros(len(self.classes_))
            contrast[[best, second]] = np.array([1, -1]) * self.calibration_.weights[name]
            terms, own = member.terms(blocks, contrast)
            parts[name] = terms | {"prior": float(member.priors @ contrast)}
            gradients.update(own)
            # Copies speak for their originals.
            votes = member.votes(blocks) * contrast[member.codes]
            for anchor in np.flatnonzero(votes):
                key = int(member.rows[anchor]), self.classes_[member.codes[anchor]].item()
                says[key] = says.get(key, 0.0) + float(votes[anchor])
        weightiest = sorted(says, key=lambda key: -abs(says[key]))[:_EXAMPLES]
        maps = [view.locate(image, {n: gradients[n] for n in names}) for view, names in self.views_]
        verdict = self.committee_.verdict(self._kernel_evidence(blocks).scores)
        labels = {code: self.classes_[code].item() for code in (best, second)}
        return Reasons(
            matches=[
                match
                for matcher in self.matchers_
                for match in matcher.matches(image, verdict, labels)
            ],
            examples=[Example(*key, says[key]) for key in weightiest],
            maps=[each for each in maps if each is not None],
            parts=parts,
        )

    def _describe(self) -> list[str]:
        gains = self.calibration_.weights
        shares = self.weights_ | {
            block: gains[name] * kernel.weight
            for name, member in self.committee_.members.items()
            for block, kernel in member.kernels.items()
        }
        shares.update({matcher.name: gains.get(matcher.name, 0) for matcher in self.matchers_})
        ranked, total = sorted(shares.items(), key=lambda item: -item[1]), sum(shares.values())
        used = "; ".join(f"{name} {share / total:.0%}" for name, share in ranked if share)
        sentences = [f"Cross-validation chose these weights: {used}."]
        if dropped := [name for name, share in ranked if not share]:
            sentences.append(f"These added nothing, and are not computed: {'; '.join(dropped)}.")
        if any(matcher.name in dropped for matcher in self.matchers_):
            sentences.append("Explanations still show matched templates, which decide nothing.")
        sentences += dict.fromkeys(line for view, _ in self.views_ for line in view.describe())
        sentences += [sentence for matcher in self.matchers_ for sentence in matcher.describe()]
        rows = max((member.rows for member in self.committee_.members.values()), key=len)
        count = len(np.unique(rows))
        copies = f" and {len(rows) - count} distorted copies" if len(rows) > count else ""
        sentences.append(f"The kernels hold features, not pixels, of {count} images{copies}.")
        if any(name.startswith("shape:") for name in self.committee_.block_names):
            sentences.append(
                "A likeness of each image can be computed from its features of shape, and a close "
                "one if the image is small: the model is not anonymous."
            )
        return sentences
