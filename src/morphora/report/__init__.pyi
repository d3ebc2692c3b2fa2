from .atlas import plot_modes, write_atlas
from .classes import plot_calibration, plot_confusion, plot_decision_curve, plot_roc
from .comparison import plot_effect, plot_momenta_effect, write_comparison
from .evaluation import write_evaluation, write_paper_files
from .evidence import plot_evidence
from .explanation import plot_contributions, plot_explanation
from .explanation_page import write_explanation
from .explanation_text import describe_explanation
from .forms import plot_shape
from .parts.canvas import save_figure
from .pictures import plot_image, plot_templates
from .registration import plot_registration
from .registration_page import write_registration, write_registrations
from .scores import plot_agreement, plot_scatter, plot_scores
from .survival import (
    plot_kaplan_meier,
    plot_survival_calibration,
    plot_survival_decision_curve,
    plot_time_auc,
)

__all__ = [
    "describe_explanation",
    "plot_agreement",
    "plot_calibration",
    "plot_confusion",
    "plot_contributions",
    "plot_decision_curve",
    "plot_effect",
    "plot_evidence",
    "plot_explanation",
    "plot_image",
    "plot_kaplan_meier",
    "plot_modes",
    "plot_momenta_effect",
    "plot_registration",
    "plot_roc",
    "plot_scatter",
    "plot_scores",
    "plot_shape",
    "plot_survival_calibration",
    "plot_survival_decision_curve",
    "plot_templates",
    "plot_time_auc",
    "save_figure",
    "write_atlas",
    "write_comparison",
    "write_evaluation",
    "write_explanation",
    "write_paper_files",
    "write_registration",
    "write_registrations",
]
