"""The stored form of the estimators."""

from morphora.storage.schema import Schema

_AIM = "positive sensitivity specificity"
_COMMON = f"intensity resolution class_weight {_AIM} n_jobs random_state"
_FITTED = "head_ familiarity_ reference_ notes_ cohort_"
_OF_IMAGES = f"{_FITTED} inputs_ checksums_ ndim_"
_OF_VIEWS = f"{_OF_IMAGES} fusion_ matchers_ outlining_"

SCHEMAS = [
    Schema(
        "ClassHead",
        "tasks.classes.head:ClassHead",
        "classes priors calibration positive decision site frequencies",
    ),
    Schema("Site", "tasks.classes.site:Site", "count shares"),
    Schema("ValueHead", "tasks.values.head:ValueHead", "intervals"),
    Schema(
        "Reference", "estimators.reference:Reference", "traits typical people_a_sample site_digest"
    ),
    Schema("Traits", "features.traits:Traits", "images variables"),
    Schema("Typical", "learning.cohorts:Typical", "low high means deviations people"),
    Schema(
        "SurvivalHead",
        "tasks.survival.head:SurvivalHead",
        "weights offset baseline horizons concordance n_events",
    ),
    Schema(
        "Cohort", "estimators.inputs.cohort:Cohort", "count people summaries digest truth_columns"
    ),
    Schema("Outlining", "estimators.outlining.outlining:Outlining", "served n_outlined is_halved"),
    Schema("Inputs", "estimators.inputs.record:Inputs", "images variables shapes"),
    Schema("ShapeType", "estimators.inputs.shape_type:ShapeType", "ndim count names"),
    Schema(
        "ImageType",
        "estimators.inputs.image_type:ImageType",
        "structures in_all is_complete channels",
    ),
    Schema(
        "Fusion",
        "estimators.fusion:Fusion",
        "views ensemble offered widths is_settled ranges=summaries rare",
    ),
    Schema("Ranges", "estimators.fusion:Summaries", "moments=by_block"),
    Schema(
        "AutoRegressor",
        "estimators.regressor:AutoRegressor",
        "coverage bounds views segmenter pretrained keep_examples intensity resolution n_jobs "
        "random_state",
        fitted=_OF_VIEWS,
    ),
    Schema(
        "AutoSurvival",
        "estimators.survival:AutoSurvival",
        "horizons views segmenter pretrained keep_examples intensity resolution n_jobs "
        "random_state",
        fitted=_OF_VIEWS,
    ),
    Schema(
        "AutoClassifier",
        "estimators.auto:AutoClassifier",
        f"views segmenter pretrained keep_examples {_COMMON}",
        fitted=_OF_VIEWS,
    ),
    Schema(
        "ShapeClassifier",
        "estimators.shape:ShapeClassifier",
        f"keep_examples {_COMMON}",
        fitted=_OF_VIEWS,
    ),
    Schema(
        "TextureClassifier",
        "estimators.texture:TextureClassifier",
        f"banks scales keep_examples {_COMMON}",
        fitted=_OF_VIEWS,
    ),
    Schema(
        "CovarianceClassifier",
        "estimators.covariance:CovarianceClassifier",
        f"penalty reference orthonormal regularization {_COMMON}",
        fitted=f"{_OF_IMAGES} descriptor_ dictionary_",
    ),
    Schema(
        "CollaborativeClassifier",
        "estimators.collaborative:CollaborativeClassifier",
        "penalty reference orthonormal class_weight n_jobs random_state",
        fitted=f"{_FITTED} dictionary_",
    ),
    Schema(
        "Dictionary",
        "estimators.dictionary:Dictionary",
        "tangent factors vectors weights starts rows floor",
    ),
    Schema(
        "AtlasClassifier",
        "estimators.atlas.classifier:AtlasClassifier",
        "criterion n_templates kernel_width regularization control_points n_points feature "
        "atlas_method iterations deformation optimizer levels max_evaluations tolerance "
        f"intensity resolution image_shape {_AIM} n_jobs random_state",
        fitted=f"{_OF_IMAGES} row_shape_ preparation_ variance_maps_ class_peaks_ model_ n_images_ "
        "control_points_ kernel_width_ regularization_",
    ),
    Schema("AtlasModel", "estimators.atlas.model:AtlasModel", "templates spreads cost_floor"),
    Schema("MomentaSpread", "estimators.atlas.model:MomentaSpread", "mean axes variances floor"),
]
