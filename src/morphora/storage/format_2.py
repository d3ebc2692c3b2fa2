"""Bring what release 0.2 saved, in format 2, to today's schemas. Nothing else knows of format 2.

Old values are written out as literals: never import a default, which a later release may retune.
A field that only a fitted estimator has needs a step, which tests whether the record is fitted.
"""

from functools import partial

import numpy as np

from morphora.storage.migration import Fields, Migration, renamed
from morphora.storage.schema import Record

_UNCOUNTED = "it was saved by a release that did not record how ITK counts its voxels"

FROM_FORMAT_2 = Migration(
    added={
        # Images
        # Registration and atlases
        "Atlas": {"preset": "fast"},
        "AtlasRecipe": {
            "most_misfit": None,
            "draft_sample": None,
            "oversampling": 1.0,
            "counts_overlaps": False,
            "cuts_out_masks": False,
        },
        "Grid": {"in_millimetres": True, "itk_indices": _UNCOUNTED},
        "FusionRecipe": {"spacing": 0.0},
        # Views
        "AnatomyView": {"close_up": None},
        "Source": {"structure_name": ""},
        "Measurer": {"names": {}, "left_out": 0},
        "GeometryRecipe": {"bounds_surface": False},
        # Learners and estimators
        "AutoClassifier": {"segmenter": None, "views": None},
        "AutoRegressor": {"bounds": None, "segmenter": None, "views": None},
    }
)


@FROM_FORMAT_2.step("Linear")
def _linear(old: Fields) -> Record:
    return Record("Linear", old | {"has_softmax": len(old["intercepts"]) > 1})


@FROM_FORMAT_2.step("Intervals")
def _intervals(old: Fields) -> Record:
    """Every interval had one width, and no bounds."""
    even = {"knots": (old["mean"],), "sizes": (old["half_width"],), "below": 1.0, "above": 1.0}
    return Record("Intervals", renamed(old, half_width=None) | even | {"bounds": (None, None)})


def _estimator(name: str, old: Fields) -> Record:
    """A model held the parts of its head itself, and of its inputs only their names."""
    if "familiarity_" not in old:
        return Record(name, old)
    traits = Record("Traits", {"images": {}, "variables": {}})
    nothing = {"traits": traits, "typical": {}, "people_a_sample": 1.0, "site_digest": None}
    old["reference_"] = Record("Reference", nothing)
    if name == "AutoRegressor":
        head = Record("ValueHead", {"intervals": old.pop("intervals_")})
        old["matchers_"] = []
    else:
        if old["decision_"] is not None:
            aims_at = "specificity" if old.get("sensitivity") is None else "sensitivity"
            fields = old["decision_"].fields
            fields |= {"aim": old[aims_at] or fields[aims_at], "aims_at": aims_at}
        parts = "classes", "priors", "calibration", "positive", "decision"
        later = {"site": None, "frequencies": None}
        head = Record("ClassHead", {part: old.pop(f"{part}_") for part in parts} | later)
    if "fusion_" in old:
        old["outlining_"] = None
    if "image_names_" in old:
        unknown = {"structures": {}, "in_all": (), "is_complete": False, "channels": ()}
        images = {each: Record("ImageType", unknown) for each in old.pop("image_names_")}
        variables = dict.fromkeys(old.pop("variable_names_"))
        old["inputs_"] = Record("Inputs", {"images": images, "variables": variables, "shapes": {}})
    return Record(name, old | {"head_": head, "notes_": [], "cohort_": None})


FROM_FORMAT_2.steps |= {
    name: partial(_estimator, name)
    for name in (
        "AtlasClassifier",
        "AutoClassifier",
        "AutoRegressor",
        "CollaborativeClassifier",
        "CovarianceClassifier",
        "ShapeClassifier",
        "TextureClassifier",
    )
}


@FROM_FORMAT_2.step("Image")
def _image(old: Fields) -> Record:
    """One mask stood for both gaps and regions, and any three channels were a colour."""
    outline = None
    if old["structures"] is not None:
        unnamed: Fields = {"names": {}, "colours": {}, "overlaps": {}, "absent": (), "unknown": ()}
        outline = Record("Outline", {"labels": old["structures"], "ignored": None, **unnamed})
    added = {
        "valid": None,
        "outline": outline,
        "channel_names": (),
        "is_colour": True,
        "in_millimetres": True,
        "is_label_map": False,
        "exact": None,
        "itk_indices": _UNCOUNTED,
    }
    return Record("Image", renamed(old, mask="region", structures=None) | added)


@FROM_FORMAT_2.step("Preparation")
def _preparation(old: Fields) -> Record:
    return Record("Preparation", old | {"channel_names": (), "is_colour": old["n_channels"] == 3})


def _origin(old: Fields) -> Fields:
    """Without an outline, the pixels that were no gaps counted as structure 1."""
    return old | {"origin": "given or valid"} if old["origin"] == "given" else old


@FROM_FORMAT_2.step("Outliner")
def _outliner(old: Fields) -> Record:
    return Record("Outliner", _origin(old) | {"in_millimetres": True, "channels": None})


@FROM_FORMAT_2.step("Embedder")
def _embedder(old: Fields) -> Record:
    """Every network saw the whole picture, with ImageNet's mean and deviation."""
    size = old["side"], old["side"]
    scaling = {"mean": (0.485, 0.456, 0.406), "deviation": (0.229, 0.224, 0.225)}
    resizing = {"size": size, "resized": size, "filter": 3, "clips": False}
    framing = Record("Framing", resizing | scaling | {"is_stated": False})
    added = {"framing": framing, "layout": "class token"}
    return Record("Embedder", renamed(old, side=None) | added)


@FROM_FORMAT_2.step("SkeletonView")
def _skeleton_view(old: Fields) -> Record:
    return Record("SkeletonView", _origin(old))


@FROM_FORMAT_2.step("Atlas")
def _atlas(old: Fields) -> Record:
    return Record("Atlas", old | ({"structure_names_": {}, "notes_": []} if "plan_" in old else {}))


@FROM_FORMAT_2.step("Outlines")
def _outlines(old: Fields) -> Record:
    """Fusion was the only method, and the first scan showed what kind the others must be."""
    first, numbers = old["scans"][0].fields, old["numbers"]
    has_channels = first["channel_axis"] is not None
    channels = first["pixels"].shape[-1] if has_channels else 1
    kind = {
        "ndim": first["pixels"].ndim - has_channels,
        "n_channels": channels,
        "channel_names": (),
        "is_colour": channels == 3,
        "affine": first["affine"],
        "in_millimetres": True,
    }
    overlaps = Record("Overlaps", {"parts": {}, "names": {}, "colours": {}})
    shape = first["pixels"].shape[: kind["ndim"]]
    recipe = _with_registration(old["recipe"].fields, shape, first["affine"] is not None)
    voters = renamed(old, numbers=None) | {"recipe": recipe, "plan": None, "ranking_plan": None}
    blend = {
        "kind": Record("ScanKind", kind),
        "numbering": Record("Numbering", {"numbers": numbers, "overlaps": overlaps}),
        "networks": None,
        "voters": Record("Voters", voters),
        "weight": 1.0,
        "pieces": np.zeros(len(numbers), int),
        "is_expected": np.ones(len(numbers), bool),
    }
    return Record("SegmentationBlend", blend)


@FROM_FORMAT_2.step("Segmenter")
def _segmenter(old: Fields) -> Record:
    unchecked: Fields = {"method_scores_": {}, "held_out_dice_": {}, "notes_": [], "digests_": []}
    fitted = unchecked if "groups_" in old else {}
    return Record("Segmenter", renamed(old, outlines_="blend_") | {"method": "fusion"} | fitted)


@FROM_FORMAT_2.step("RegistrationPlan")
def _registration_plan(old: Fields) -> Record:
    """No plan searched displacements. What is dropped only bore on finding a finished result."""
    dropped = dict.fromkeys(["is_grey", "evens_shading", "seeks_missing_parts"])
    kept = renamed(old, drops_slight_alignment="weighs_alignment", **dropped)
    added = {"search_sides": (), "search_options": {}, "is_for_scans": False}
    return Record("RegistrationPlan", kept | added)


def _with_registration(recipe: Fields, shape: tuple[int, ...], has_affine: bool) -> Record:
    """State the settings nearest to those that release 0.2.0 chose for scans of this shape."""
    then: Fields = {"similarity": "correlation", "prealign": "affine", "levels": 3}
    if len(shape) == 2 and shape[0] * shape[1] <= 48**2 and not has_affine:
        then = {"preset": "fast", "prealign": "affine" if shape[0] * shape[1] >= 24**2 else "none"}
    return Record("FusionRecipe", recipe | {"registration": then | recipe["registration"]})
