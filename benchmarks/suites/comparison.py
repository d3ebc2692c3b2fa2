"""Whether `compare` finds a planted shrinkage and nothing else, and which copies are found."""

import numpy as np
from scipy import ndimage, stats

import morphora as mo
from benchmarks.measure import Row, cpu_seconds, data_folder, duration
from benchmarks.synthetic import shrunken_hippocampi
from morphora.datasets.duplicates import find_duplicates
from morphora.evaluation.permutation import shuffled_labels
from morphora.images.resample import centre, centred_affine, resample

RELABELLINGS = 200
NEAR_MILLIMETRES = 3


def run():
    yield from planted_shrinkage()
    yield from corpus_callosum()
    yield from copies()


def planted_shrinkage():
    planted = shrunken_hippocampi(data_folder())
    data = planted.images, planted.labels, planted.groups
    seconds, found = cpu_seconds(lambda: mo.compare(data))
    truth = usual_region(planted, found.template)
    near = ndimage.distance_transform_edt(~truth, found.template.spacing) <= NEAR_MILLIMETRES
    smaller = (found.p_values <= 0.05) & (found.effect < 0)
    is_right = bool(smaller[found.peak_index] and truth[found.peak_index])
    yield Row("Compare 60 hippocampi", duration(seconds))
    yield Row(
        "Planted shrinkage: the peak",
        f"p = {found.p_value:.2g}, {np.expm1(found.effect[found.peak_index]):+.0%} in volume",
        target="in the region",
        met=is_right,
    )
    yield Row("Planted shrinkage: share of the region found", f"{smaller[truth].mean():.0%}")
    share = near[smaller].mean() if smaller.any() else 0
    yield Row(
        f"Planted shrinkage: share of the finding within {NEAR_MILLIMETRES} mm of it",
        f"{share:.0%}",
        target="90%",
        met=bool(share >= 0.9),
    )
    yield false_positives("hippocampi", found)


def corpus_callosum():
    data = mo.load_dataset(data_folder() / "corpus-callosum")
    found = mo.compare(data, classes=["control", "autism"])
    yield Row(
        "Corpus callosum, autism against control",
        f"shape p = {found.p_value:.2f}; size {np.expm1(found.size_effect):+.1%}, "
        f"p = {found.size_p_value:.3f}",
    )
    yield false_positives("corpus callosum", found)


def false_positives(name, found):
    """Count the relabellings of whole subjects in which anything is significant."""
    rng, question = np.random.default_rng(0), found.question
    positives = 0
    for _ in range(RELABELLINGS):
        labels = shuffled_labels(question.labels, question.units, rng)
        positives += found.relabelled(labels, permutations=199).significant
    test = stats.binomtest(positives, RELABELLINGS, 0.05)
    low, high = test.proportion_ci()
    return Row(
        f"False positives in {RELABELLINGS} relabellings, {name}",
        f"{positives / RELABELLINGS:.1%} ({low:.1%} to {high:.1%})",
        target="agrees with 5%",
        met=bool(low <= 0.05 <= high),
    )


def usual_region(planted, template):
    """Return where most scans have the region, when they are centred on the template's grid."""
    regions = []
    for image, region in zip(planted.images, planted.regions, strict=True):
        grid = centred_affine(centre(image), template.shape, template.spacing)
        regions.append(resample(mo.Image(region, image.affine), template.shape, grid).pixels)
    return np.mean(regions, axis=0) > 0.5


def copies():
    sources = {
        "BreastMNIST": ["breastmnist.npz"],
        "USPS": ["usps/zip.train.gz", "usps/zip.test.gz"],
        "virus": ["virus-tem"],
        "hippocampus": ["hippocampus/images"],
        "corpus callosum": ["corpus-callosum"],
    }
    for name, paths in sources.items():
        data = mo.load_dataset(
            [data_folder() / path for path in paths], split="all", labelled=False
        )
        found = find_duplicates(data.images)
        sets = found.sets()
        yield Row(
            f"Duplicates in {name}", f"{sum(map(len, sets))} of {len(data)}, in {len(sets)} sets"
        )
        if name == "BreastMNIST":
            alike = np.triu(np.corrcoef(data.images.reshape(len(data), -1)), 1) > 0.99
            joined = (found.codes[:, None] == found.codes)[alike]
            yield Row(
                "Its pairs that correlate over 0.99", f"{joined.sum()} of {len(joined)} found"
            )
