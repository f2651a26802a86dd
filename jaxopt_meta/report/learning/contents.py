"""What the report of a `tune` or a `select` holds."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxopt_meta.learn.assessment import Assessment, Name
from jaxopt_meta.report import significance
from jaxopt_meta.report.budgets import has_unequal_budgets
from jaxopt_meta.report.document import Contents, Picture, filled
from jaxopt_meta.report.learning import figures, tables
from jaxopt_meta.report.table import Table

_NAMED = 5  # features in the findings
_REFERENCES = [
    "Nadeau and Bengio, Inference for the generalization error, 2003: the corrected t test.",
    "The other tests are SciPy's, and the baselines scikit-learn's.",
]


def contents(assessment: Assessment) -> Contents:
    def picture(draw: Callable[[Assessment], Figure], caption: str) -> Picture:
        return Picture(draw.__name__, caption, partial(draw, assessment))

    repeated = max(map(len, assessment.searched.values())) > 1
    averaged = " averaged over the splits" * repeated
    scores, paired = tables.scores(assessment), tables.paired(assessment)
    sections: dict[str, list[Table | Picture]] = {
        "Scores": [
            scores,
            picture(figures.bars, "Test scores, with 95% intervals."),
            tables.spreads(assessment),
            Picture("roc", f"ROC curves on the test samples{averaged}.", partial(figures.curves, assessment, False)),
            Picture(
                "precision-recall", f"Precision against recall{averaged}.", partial(figures.curves, assessment, True)
            ),
            picture(figures.confusions, "Confusion matrices of the test samples, summed over the splits."),
        ],
        "Statistics": [],
        "Searches": [
            tables.settings(assessment),
            picture(figures.convergence, f"Convergence on the validation samples{averaged}."),
            *[picture(figures.costs, "The score against the median time of a search. The very first also compiles.")]
            * (len(assessment.searched) > 1),
            *[Picture("energy", "The hawks' escaping energy. Above 1 they explore.", figures.energy)]
            * any("hho" in optimizer.lower() for optimizer, _ in assessment.searched),
        ],
        "Features": _features(assessment) if assessment.command == "select" else [],
    }
    if repeated:
        ranks = tables.ranks(assessment)
        spread = picture(figures.splits, "Stability across the splits. A line marks the mean.")
        sections["Statistics"] = [paired, *[ranks] * (len(ranks.frame) > 1), spread]
    if "densities" in assessment.exhibits:
        sections["Features"].append(
            picture(figures.densities, "The features with the highest F, by class, over all samples.")
        )
    if "grad_cam" in assessment.exhibits:
        caption = (
            "Grad-CAM on test images of the first split. Above: the true class. Below: the predicted one, and where"
        )
        sections["Features"].append(picture(figures.grad_cam, f"{caption} the last feature maps speak for it."))
    doing = "Tuning" if assessment.command == "tune" else "Selecting features"
    return Contents(
        f"{doing} on {assessment.name}",
        _findings(assessment, paired.frame),
        _limits(assessment),
        filled(sections),
        [*filter(None, [assessment.credit]), *_REFERENCES],
        assessment.notice,
        notes=[*assessment.methods, *assessment.notes],
        headline=scores,
    )


def _findings(assessment: Assessment, paired: pd.DataFrame) -> list[str]:
    metric = assessment.metric
    metric_name = tables.spell_metric(metric)
    _, unit = tables.get_unit(metric)
    summary = assessment.summary[assessment.summary["metric"] == metric].set_index(["optimizer", "model"])
    scores = summary[["mean", "low", "high"]].map(partial(tables.format_score, metric))
    first = next(iter(assessment.searched))
    others = [
        name
        for name in assessment.entries
        if name not in assessment.searched and (name[1] == first[1] or name[0] == "none")
    ]
    beside = ", ".join(f"{tables.label(assessment, name)} {scores['mean'][name]}{unit}" for name in others[:4])
    mean, low, high = scores.T[first]
    lines = [f"{first[1]} under {first[0]} has a test {metric_name} of {mean}{unit} ({low} to {high})"]
    lines[0] += f". Beside it: {beside}." if beside else "."
    if len(paired):
        clear = paired[paired["p, Holm"] < significance.ALPHA]
        for (own, rival), points, p in clear[["points", "p, Holm"]].itertuples():
            gap = f"{abs(points):.1f} points" if unit else f"{abs(points):.3f}"
            lines.append(f"{own} is {gap} {'ahead of' if points > 0 else 'behind'} {rival} (p = {p:.2g}).")
        lines += [f"No {'other ' * bool(len(clear))}difference in {metric_name} that was tested is significant."] * (
            len(clear) < len(paired)
        )
    if final := assessment.final:
        spelled = ", ".join(
            f"{name.replace('_', ' ')} {value if isinstance(value, str) else format(value, '.4g')}"
            for name, value in tables.brief(final["settings"]).items()
        )
        lines.append(
            f"The final model is {final['model']} under {final['optimizer']}, fitted on all samples: {spelled}."
        )
        if assessment.command == "select":
            lines += _selected(assessment, (final["optimizer"], final["model"]))
    return lines


def _selected(assessment: Assessment, name: Name) -> list[str]:
    chosen = list(assessment.frequencies(name).query("final")["feature"])
    named = ", ".join(chosen[:_NAMED]) + f" and {len(chosen) - _NAMED} more" * (len(chosen) > _NAMED)
    lines = [f"It has {len(chosen)} of the {assessment.features:,} features, listed in selected.csv: {named}."]
    known, label = tables.stability(assessment).frame.dropna(), tables.label(assessment, name)
    if label in known.index:
        stability = known["Stability"][label]
        lines.append(f"The choice has a stability of {stability:.2f}: 1 if all splits chose alike, and 0 if at random.")
    return lines


def _limits(assessment: Assessment) -> list[str]:
    counts, lines = {len(own) for own in assessment.searched.values()}, []
    if counts == {1}:
        lines.append("These figures come from one split. --repeats gives more, and tests between the models.")
    if assessment.pooled:
        lines.append("Some splits test no sample of a class, so the scores are of all test samples together.")
    if len(counts) > 1:
        lines.append("Some models have fewer splits than others, so their means are not comparable.")
    spent = [np.mean([outcome.evaluations for outcome in own]) for own in assessment.searched.values()]
    if has_unequal_budgets(spent):
        lines.append(f"The budgets are unequal, from {min(spent):,.0f} to {max(spent):,.0f} evaluations.")
    if cut := sum(outcome.unconverged for outcome in assessment.outcomes):
        lines.append(f"{cut:,} fits inside the searches did not converge in time, and were scored as they stood.")
    return lines


def _features(assessment: Assessment) -> list[Table | Picture]:
    items: list[Table | Picture] = [tables.stability(assessment)]
    if assessment.final:
        chosen = assessment.frequencies((assessment.final["optimizer"], assessment.final["model"])).set_index("feature")
        note = "The final features come from one more search on all samples. Up to 200 are listed."
        title = "How often each feature was chosen"
        items.append(Table("chosen", title, chosen.head(200), [note], None, ".2f", tables.spaced(chosen)))
        columns = ["feature", "final", "Chi-square", "Its p", "F", "Mutual information"]
        scores = pd.DataFrame(assessment.exhibits["relevance"], columns=columns).set_index("feature")
        note = "Over all samples, with numbers cut at their quartiles for the chi-square. A feature that was chosen for"
        items += [
            Table("relevance", "Univariate scores", scores, [f"{note} its scores has too small a p."]),
            Picture(
                "relevance", "Univariate scores. The final features are blue.", partial(figures.relevance, assessment)
            ),
            Picture("correlations", "Correlations between those features.", partial(figures.correlations, assessment)),
        ]
    return items
