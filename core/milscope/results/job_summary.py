"""What the catalog keeps of a result, for lists."""

from milscope.schemas.api import Summary
from milscope.schemas.result import Result


def summarise(result: Result) -> Summary:
    subject, probability = _leading_probability(result) if result.probabilities else (None, None)
    shared = {name: value for name, value in result if name in Summary.model_fields}
    return Summary(**shared, probability=probability, probability_of=subject)


def _leading_probability(result: Result) -> tuple[str, float]:
    positive = {name: p for name, p in result.probabilities.items() if name != result.negative_class}
    if result.negative_class is not None and len(positive) > 1:
        return f"not {result.negative_class}", min(1.0, sum(positive.values()))
    return max(positive.items(), key=lambda item: item[1])
