"""Whether `compare` finds a planted shrinkage and nothing else, how fast, and which copies."""

from dataclasses import replace
from itertools import combinations

import nibabel
import numpy as np
from scipy import ndimage, stats

import morphora as mo
from benchmarks.measure import Row, cpu_seconds, data_folder, duration
from benchmarks.synthetic import _shrinking_field, shrunken_hippocampi
from morphora.datasets.duplicates import find_duplicates
from morphora.images.resample import centre, centred_affine, resample
from morphora.morphometry.design import Design
from morphora.morphometry.enhancement import neighbours_in
from morphora.morphometry.resampling import Correction, Family, Flips
from morphora.registration.overlap import dice
from morphora.tasks.shuffling import shuffled_labels

NULLS = 200
SHRINKAGE, NEAR_MILLIMETRES = 0.4, 3
PEER_PERMUTATIONS = 499


def run():
    yield from map(null_cohorts, ("equal groups", "unequal spread", "unequal scans", "confounded"))
    yield changed_scanners()
    yield from unchanged_tissue()
    yield from atlas_overlap()
    planted = shrunken_hippocampi(data_folder(), SHRINKAGE)
    data = planted.images, planted.labels, planted.groups
    seconds, found = cpu_seconds(lambda: mo.compare(data))
    yield Row("Compare 60 hippocampi", duration(seconds))
    yield from planted_shrinkage(planted, found)
    yield from against_nilearn(found)
    yield relabellings("hippocampi", found)
    yield from corpus_callosum()
    yield growth()
    yield from copies()


def null_cohorts(kind):
    """Run the whole of `compare` on fresh cohorts whose classes have one mean shape."""
    cohorts = (cohort(kind, np.random.default_rng(seed)) for seed in range(NULLS))
    found = (mo.compare(data, covariates=others, permutations=199) for data, others in cohorts)
    return false_positives(f"null cohorts, {kind}", found)


def cohort(kind, rng):
    """Return soft ovals with their labels and subjects, and the covariates."""
    sizes = {"equal groups": [12, 12], "unequal scans": [12, 4]}.get(kind, [18, 6])
    labels = np.repeat([0, 1], sizes)
    subjects, covariates = np.arange(len(labels)), None
    bends = rng.normal(0, 0.004 if kind.startswith("unequal") else 0.012, (len(labels), 2, 3))
    if kind == "unequal spread":
        bends[labels == 1] *= 3
    if kind == "unequal scans":  # Five of each control, and one of each patient.
        subjects = np.repeat(subjects, np.where(labels, 1, 5))
        bends = bends[subjects] + rng.normal(0, 0.012, (len(subjects), 2, 3))
    if kind == "confounded":  # Patients are older, and age changes shape.
        covariates = {"age": rng.normal(size=len(labels)) + 1.5 * labels}
        bends[:, 0, 0] += 0.02 * covariates["age"]
    return (ovals(bends, rng), labels[subjects], subjects), covariates


def ovals(bends, rng):
    down, across = np.indices((24, 24)) - 11.5
    angles = np.arange(2, 5)[:, None, None] * np.arctan2(down, across)
    radii = 6.7 * np.exp(np.tensordot(bends, [np.cos(angles), np.sin(angles)]))
    images = 0.5 + 0.45 * np.tanh((radii - np.hypot(1.2 * down, across)) / 1.5)
    return np.float32(images + rng.normal(0, 0.003, images.shape))


def changed_scanners():
    """Nobody changes between two visits, but most patients meet a scanner that distorts."""
    people, years = np.repeat(np.arange(20), 2), np.tile([0, 1], 20)
    is_ill = people >= 10
    is_new = (is_ill != (people % 5 == 0)) & (years == 1)
    options = {"covariates": {"scanner": np.where(is_new, "new", "old")}, "time": years}

    def compared(rng):
        bends = rng.normal(0, 0.03, (20, 2, 3))[people] + rng.normal(0, 0.004, (40, 2, 3))
        bends[:, 0, 0] += 0.03 * is_new
        data = ovals(bends, rng), is_ill, people
        return mo.compare(data, permutations=199, near_copies=False, **options)

    found = (compared(np.random.default_rng(seed)) for seed in range(NULLS))
    return false_positives("null cohorts, a scanner that changed between visits", found)


def unchanged_tissue():
    """One disc loses 44% of its area beside one that stays. The ablation ignores the edges."""
    down, across = np.indices((48, 72))
    cases = {"24 images": (24, 55, 0), "96, closer": (96, 52, 0), "96, blurred": (96, 52, 1.2)}
    for name, (count, column, blur) in cases.items():
        rng, labels, images = np.random.default_rng(0), np.arange(count) % 2, []
        for label in labels:
            discs = np.clip(
                rng.normal(16 - 4 * label, 0.2) - np.hypot(down - 24, across - 22), 0, 1
            )
            discs += np.clip(rng.normal(9, 0.2) - np.hypot(down - 24, across - column), 0, 1)
            images.append(ndimage.gaussian_filter(discs, blur) + rng.normal(0, 0.01, down.shape))
        found = mo.compare((images, labels), permutations=999, near_copies=False)
        unchecked = found.test(replace(found.shapes, edges=None), found.question, found.mask)
        parts = [found.mask & side for side in (across < 41, across >= 41)]
        shrunk, kept = (
            f"{np.expm1(found.effect[part].mean()):+.0%}, "
            f"{np.mean(found.p_values[part] <= 0.05):.0%} of it significant"
            for part in parts
        )
        yield Row(
            f"A disc that shrank by 44%, in {name}",
            f"{shrunk}; the unchanged one: {kept}",
            f"{np.mean(unchecked.p_values[parts[1]] <= 0.05):.0%} without the check of edges",
        )


def atlas_overlap():
    """Score how well unseen outlines agree in an atlas, and under the fast preset."""
    folder = data_folder()
    files = sorted((folder / "hippocampus/images").iterdir())[:12]
    hearts = sorted((folder / "cardiac/images").glob("*_ed.nii.gz"))[:12]
    for name, paths, maps in ("hippocampi", files, "labels"), ("hearts", hearts, "masks"):
        images = [mo.read_image(path) for path in paths]
        labels = [np.asarray(mo.read_labels(k.parents[1] / maps / k.name)) for k in paths]
        scores = []
        for preset in "auto", "fast":
            placed = mo.Atlas(preset=preset).fit(images).place(images)
            carried = [p.registration.apply(k, True) for p, k in zip(placed, labels, strict=True)]
            pairs = combinations(carried, 2)
            scores.append(np.mean([np.mean([*dice(*pair).values()]) for pair in pairs]))
        yield Row(f"Dice among 12 {name} in their atlas", f"{scores[0]:.3f}", f"{scores[1]:.3f}")


def relabellings(name, found):
    """Test real measurements under labels that are shuffled among whole subjects."""
    rng, question = np.random.default_rng(0), found.question
    labels = (shuffled_labels(question.labels, question.units, rng) for _ in range(NULLS))
    return false_positives(f"relabellings, {name}", (found.relabelled(k, 199) for k in labels))


def false_positives(name, comparisons):
    positives = sum(each.significant for each in comparisons)
    low, high = stats.binomtest(positives, NULLS, 0.05).proportion_ci()
    return Row(
        f"False positives in {NULLS} {name}",
        f"{positives / NULLS:.1%} ({low:.1%} to {high:.1%})",
        target="agrees with 5%",
        met=bool(low <= 0.05 <= high),
    )


def planted_shrinkage(planted, found):
    template, rows = found.template, np.flatnonzero(planted.labels == "shrunk")
    region = usual(planted.images, planted.regions, template) > 0.5
    # The planted motion fades out around the region, so tissue beside it truly shrinks too.
    logs = [planted_log_jacobian(planted.regions[row]) for row in rows]
    shrunk = usual([planted.images[row] for row in rows], logs, template) < np.log(0.95)
    near = ndimage.distance_transform_edt(~region, template.spacing) <= NEAR_MILLIMETRES
    smaller = (found.p_values <= 0.05) & (found.effect < 0)
    yield Row(
        "Planted shrinkage: the peak",
        f"p = {found.p_value:.2g}, {np.expm1(found.effect[found.peak_index]):+.0%} in volume",
        target="in the region",
        met=bool(smaller[found.peak_index] and region[found.peak_index]),
    )
    shares = {
        "the region found": (smaller[region].mean(), 0.7),
        "the finding where 5% or more was taken": (shrunk[smaller].mean(), 0.9),
    }
    for name, (share, least) in shares.items():
        work = f"Planted shrinkage: share of {name}"
        yield Row(work, f"{share:.1%}", target=f"{least:.0%}", met=bool(share >= least))
    yield Row(
        f"Planted shrinkage: share of the finding within {NEAR_MILLIMETRES} mm of the region",
        f"{near[smaller].mean():.0%}",
        f"of where 5% or more was taken: {near[shrunk].mean():.0%}",
        target="90%",
        met=bool(near[smaller].mean() >= 0.9),
    )


def planted_log_jacobian(region):
    slopes = np.gradient(_shrinking_field(region, 1 - SHRINKAGE), axis=(1, 2, 3))
    return -np.log(np.linalg.det(np.moveaxis(slopes, (0, 1), (-1, -2)) + np.eye(3)))


def usual(images, maps, template):
    """Average a map of each scan, with the scans centred on the template's grid."""
    moved = []
    for image, values in zip(images, maps, strict=True):
        grid = centred_affine(centre(image), template.shape, template.spacing)
        moved.append(resample(mo.Image(values, image.affine), template.shape, grid).pixels)
    return np.mean(moved, axis=0)


def against_nilearn(found):
    """Test the same maps, each as a subject. Classes are of one size, so Welch's t is Student's."""
    from nilearn.maskers import NiftiMasker
    from nilearn.mass_univariate import permuted_ols

    mask = found.shapes.coarse(found.mask)
    maps, variable = found.shapes.log_jacobians[:, mask], 1.0 * (found.question.labels == "shrunk")
    masker = NiftiMasker(nibabel.Nifti1Image(mask.astype(np.uint8), np.eye(4))).fit()

    def test():
        design = Design.of(variable, np.arange(len(maps)), {})
        flips = Flips.draw(PEER_PERMUTATIONS, len(maps), 0)
        family = Family.test(maps[..., None], design, flips, neighbours_in(mask), 1)
        return family, Correction.over([family]).p_values(family.scores)

    ours, (family, p_values) = cpu_seconds(test, 2)
    options = {"n_perm": PEER_PERMUTATIONS, "random_state": 0, "masker": masker, "tfce": True}
    theirs, peer = cpu_seconds(lambda: permuted_ols(variable[:, None], maps, **options))
    work = f"{PEER_PERMUTATIONS} enhanced resamplings of 60 maps of {mask.sum():,} voxels"
    ratio = theirs / ours
    yield Row(work, duration(ours), f"nilearn {duration(theirs)}", ratio, "5×", ratio >= 5)
    gap = np.abs(family.t_values[:, 0] - peer["t"][0]).max()
    alike = np.corrcoef(family.scores, np.abs(peer["tfce"][0]))[0, 1]
    # nilearn leaves out the integral's step, which is a hundredth of each map's own largest t.
    scores = np.abs(peer["tfce"][0]) * np.abs(peer["t"]).max()
    limit = np.quantile(peer["h0_max_tfce"] * peer["h0_max_t"], 0.95)
    one, others = p_values <= 0.05, (scores > limit, peer["logp_max_tfce"][0] >= -np.log10(0.05))
    overlap, as_it_is = (2 * np.sum(one & other) / (one.sum() + other.sum()) for other in others)
    yield Row(
        "Agreement with nilearn",
        f"t within {gap:.0e}; scores correlate {alike:.4f}; findings overlap by Dice {overlap:.2f}",
        f"{as_it_is:.2f} if its enhancement is left without the step",
        target="Dice 0.9",
        met=bool(gap < 1e-3 and alike > 0.999 and overlap >= 0.9),
    )


def corpus_callosum():
    data = mo.load_dataset(data_folder() / "corpus-callosum")
    found = mo.compare(data, classes=["control", "autism"])
    yield Row(
        "Corpus callosum, autism against control",
        f"shape p = {found.p_value:.2f}; size {found.size.change:+.1%}, "
        f"p = {found.size_p_value:.3f}",
    )
    yield relabellings("corpus callosum", found)


def growth():
    digits = mo.load_dataset(data_folder() / "usps/zip.train.gz")
    images, is_odd = np.array(digits.images), digits.labels.astype(int) % 2
    _, few, many = (
        cpu_seconds(lambda n=n: mo.compare((images[:n], is_odd[:n])))[0] for n in (40, 500, 5000)
    )
    peer, ratio = f"500: {duration(few)}", many / few
    return Row("Compare 5,000 digits", duration(many), peer, ratio, "at most 12×", ratio <= 12)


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
