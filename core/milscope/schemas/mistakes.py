"""Plain sentences for the mistakes that pydantic finds in users' input."""

from collections.abc import Mapping
from typing import Any

from milscope.schemas.model_card import MODEL_NAME_PATTERN

# By pydantic's name for each mistake. The braces take the limits that it reports.
_WHAT_IS_WRONG = {
    "missing": "is missing",
    "greater_than": "must be more than {gt:,.12g}",
    "greater_than_equal": "must be at least {ge:,.12g}",
    "less_than": "must be less than {lt:,.12g}",
    "less_than_equal": "must be at most {le:,.12g}",
    "string_too_short": "must not be empty",
    "string_too_long": "may have at most {max_length:,} characters",
    "string_pattern_mismatch": "is not in the right form",
    "too_short": "has too few items: give at least {min_length:,}",
    "too_long": "has too many items: give at most {max_length:,}",
    "path_type": "must be a path",
    **dict.fromkeys(("extra_forbidden", "unexpected_keyword_argument"), "is not an option here"),
    **dict.fromkeys(("string_type", "string_unicode"), "must be text"),
    **dict.fromkeys(("float_parsing", "float_type", "finite_number"), "must be a number, such as 0.25"),
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("bool_parsing", "bool_type"), "must be true or false"),
    **dict.fromkeys(("literal_error", "enum"), "must be {expected}"),
    **dict.fromkeys(("list_type", "tuple_type"), "must be a list"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "must be a JSON object"),
}
_MODEL_NAME_RULE = "must be up to 64 letters, digits and . _ -, and start with a letter or a digit"


def describe_mistake(mistake: Mapping[str, Any], name: str) -> str:
    """Word one of a ValidationError's `errors()`, about the thing called `name`, without its value."""
    limits = mistake.get("ctx", {})
    if mistake["type"] == "value_error":  # from one of our own checks
        return f"{name} is not valid: {str(limits['error']).rstrip('.')}."
    if limits.get("pattern") == MODEL_NAME_PATTERN:
        return f"{name} {_MODEL_NAME_RULE}."
    return f"{name} {_WHAT_IS_WRONG.get(mistake['type'], 'is not valid').format(**limits)}."


def describe_option(mistake: Mapping[str, Any], whole: str) -> str:
    """Word a mistake in an option, which it names in backticks. `whole` names all the options together."""
    return describe_mistake(mistake, f"`{str(mistake['loc'][0])[:100]}`" if mistake["loc"] else whole)
