"""An explanation as a few lines of text."""

from morphora.features.explanation import Explanation
from morphora.messages.wording import number
from morphora.report.explanation import MOST_FINDINGS, contributions, verdict, weight_text


def describe_explanation(explanation: Explanation) -> list[str]:
    """Give the lines that `morphora explain` prints: the answer, and what weighed most for it.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> why = mo.CovarianceClassifier().fit(data[1:]).explain(data.images[0])
    >>> print(*mo.report.describe_explanation(why), sep="\\n")
    Label: 3 (probability ...)
    Second: ...
    Weight of evidence for 3: ...
    """
    parts = contributions(explanation).items()
    views = ", ".join(f"{k} {weight_text(explanation, v)}" for k, v in parts) or "nothing"
    if explanation.value is None:
        shares = dict(zip(explanation.classes.tolist(), explanation.probabilities, strict=True))
        label, second = explanation.label, explanation.runner_up
        lines = [
            f"Label: {label} (probability {shares[label]:.3f})",
            f"Second: {second} (probability {shares[second]:.3f})",
            f"Weight of evidence for {label}: {explanation.margin:.2f} (log odds), from {views}",
            *explanation.rule,
        ]
    elif explanation.survival:
        lines = [
            f"Prognosis: {verdict(explanation)}",
            f"Risk: {number(explanation.margin)} (the log of that ratio), from {views}",
        ]
    else:
        lines = [
            f"Value: {verdict(explanation)}",
            f"Beyond the training mean: {number(explanation.margin)}, from {views}",
        ]
    lines += ["The measures and variables that weighed most:"] * bool(explanation.findings)
    lines += [each.text for each in explanation.findings[:MOST_FINDINGS]]
    if explanation.unfamiliar:
        lines.append("The image is unfamiliar: unlike any in training. Do not trust the answer.")
    return lines
