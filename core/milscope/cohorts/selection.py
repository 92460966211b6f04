"""Checks whether what is left out of a study depends on the outcome, which would bias all its figures."""

from collections import Counter
from collections.abc import Sequence

from milscope.schemas.task import Survival, Target

RARELY_BY_CHANCE = 0.01


def outcome_difference(kept: Sequence[Target], lost: Sequence[Target]) -> str | None:
    """Say how the outcomes that are left out differ from the others, if chance does not explain it."""
    if not kept or not lost or len({*kept, *lost}) < 2:
        return None
    from scipy import stats  # slow to import, and most tables leave nothing out

    if isinstance(kept[0], str):
        counts = Counter(lost), Counter(kept)
        p_values = {
            name: stats.fisher_exact([[it[name], it.total() - it[name]] for it in counts]).pvalue
            for name in sorted({*kept, *lost}, key=lambda name: (-counts[0][name], name))
        }
        name = min(p_values, key=lambda name: float(f"{p_values[name]:.3g}"))
        p_value = p_values[name] * (len(p_values) if len(p_values) > 2 else 1)  # Bonferroni
        contrast = f"{counts[0][name]} of {len(lost)} are {name}, against {counts[1][name]} of {len(kept)}"
    elif isinstance(kept[0], Survival):
        groups = [[it for it in group if isinstance(it, Survival)] for group in (lost, kept)]
        if not any(it.event for group in groups for it in group):
            return None
        test = stats.logrank(
            *(
                stats.CensoredData.right_censored([it.time for it in group], [not it.event for it in group])
                for group in groups
            )
        )
        p_value, contrast = (
            test.pvalue,
            f"they have their events {'sooner' if test.statistic > 0 else 'later'}",
        )
    else:
        test = stats.mannwhitneyu(lost, kept)
        is_higher = 2 * test.statistic > len(lost) * len(kept)
        p_value, contrast = test.pvalue, f"their values are {'higher' if is_higher else 'lower'}"
    return f"{contrast} (p = {p_value:.1g})" if p_value < RARELY_BY_CHANCE else None


def selection_note(who: str, kept: Sequence[Target], lost: Sequence[Target]) -> list[str]:
    """A sentence for the report, if `who` are left out and differ from the rest."""
    if difference := outcome_difference(kept, lost):
        return [f"{who} differ from the rest: {difference}. So the scores may not hold for the whole cohort."]
    return []
