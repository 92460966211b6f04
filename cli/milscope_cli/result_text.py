"""A result as the terminal shows it."""

from milscope.schemas.result import Result


def describe_result(result: Result) -> str:
    chances = ", ".join(f"{name} {chance:.2f}" for name, chance in result.probabilities.items())
    headline = f"{result.prediction or 'no call'} ({chances}); {result.tile_count} tiles"
    return "\n".join([headline, *(f"  {warning.code}: {warning.message}" for warning in result.warnings)])
