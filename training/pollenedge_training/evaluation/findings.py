"""What an evaluation means, in plain sentences."""

from pollenedge_training.evaluation.comparison import Comparison
from pollenedge_training.evaluation.evaluate import Evaluation

_NOTABLE_LOSS = 0.05
_NOTABLE_DRIFT = 0.25
_COMPARABLE = 0.75  # of the classes; fewer may simply be the hard ones
_FEW = 20
_MISCALIBRATED = 0.05


def findings(result: Evaluation) -> list[str]:
    low, high = result.intervals["balanced_accuracy"]
    kind = (
        "particles, in a simulation that says nothing about pollen"
        if result.simulated
        else "particles"
    )
    best = max(result.modalities, key=lambda name: result.modalities[name])
    lines = [
        f"Balanced accuracy is {result.scores['balanced_accuracy']:.1%} ({low:.1%} to {high:.1%}) "
        f"over {len(result.per_class)} classes and {result.particles:,} {kind}.",
        f"The best modality alone, {best}, reaches {result.modalities[best]:.1%}.",
        f"The expected calibration error is {result.expected_calibration_error:.3f}"
        + (
            ", so its probabilities mislead."
            if result.expected_calibration_error > _MISCALIBRATED
            else "."
        ),
    ]
    if result.trained_on and not result.includes_trained_on:
        lines.append(
            f"{result.trained_on:,} particles that had a part in its training are left out."
        )
    if few := [name for name, own in result.per_class.items() if own.particles < _FEW]:
        lines.append(f"The intervals are too narrow where particles are few: {', '.join(few)}.")
    if result.not_in_model:
        lines.append(
            f"Left out, as the model does not know them: {', '.join(result.not_in_model)}."
        )
    if untested := [name for name in result.classes if name not in result.per_class]:
        lines.append(f"Not tested, for lack of particles: {', '.join(untested)}.")
    return lines


def warnings(result: Evaluation) -> list[str]:
    lines = []
    if result.includes_trained_on:
        lines.append(
            f"These figures include {result.trained_on:,} particles that it was trained on."
        )
    if result.trained_on is None:
        lines.append("The model does not record its training particles; some may be among these.")
    if result.mode_collapse:
        lines.append(
            "Mode collapse: the model puts nearly everything into a few classes, and hardly ever "
            f"says {', '.join(result.starved_classes)}. Do not use it on this instrument."
        )
    loss = (result.own_balanced_accuracy or 0) - result.scores["balanced_accuracy"]
    if result.other_instrument:
        lines.append("These particles come from another instrument than the model was trained on.")
    if loss > _NOTABLE_LOSS and len(result.per_class) >= _COMPARABLE * len(result.classes):
        lines.append(
            f"The model loses {100 * loss:.0f} points against {result.own_balanced_accuracy:.1%} "
            "on its own held-out particles. Fine-tune it here with `pollenedge train --from`."
        )
    if (result.drift or 0) > _NOTABLE_DRIFT:
        lines.append(f"The signals differ from those of training by {result.drift:.1f} spreads.")
    return lines


def comparison_finding(comparison: Comparison) -> str:
    means = ", ".join(f"{model.name} {model.mean:.1%}" for model in comparison.models)
    if len(comparison.models) == 1:
        return f"Mean balanced accuracy over the repeats: {means}."
    if comparison.p is None:
        return f"Balanced accuracy: {means}. A test of significance needs repeated runs of each."
    verdict = "significant" if comparison.significant else "not significant"
    test = f"ANOVA over the repeated runs, p = {comparison.p:.2g}"
    return f"Mean balanced accuracy: {means}. The difference is {verdict} ({test})."
