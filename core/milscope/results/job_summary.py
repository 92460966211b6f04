"""What the catalog keeps of a result, for lists."""

from milscope.schemas.api import Summary
from milscope.schemas.result import Result


def summarise(result: Result) -> Summary:
    positive = {name: p for name, p in result.probabilities.items() if name != result.negative_class}
    if result.negative_class is not None and len(positive) > 1:
        subject, probability = f"not {result.negative_class}", min(1.0, sum(positive.values()))
    else:
        subject, probability = max(positive.items(), key=lambda item: item[1])
    return Summary(
        prediction=result.prediction,
        probabilities=result.probabilities,
        probability=probability,
        probability_of=subject,
        tile_count=result.tile_count,
        warnings=result.warnings,
    )
