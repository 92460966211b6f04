"""The rules for a new model, which hold alike whether a study makes it or a request imports it."""

import re

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.catalog.parts import UNFINISHED
from milscope.catalog.tables import JobRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.model_card import ModelCard
from milscope_service.service import Service

# Matches an encoder given as a folder or as NAME=FOLDER. Only the command line accepts those.
_NAMES_A_PATH = re.compile(r"(^|:)[./~]|[=\\\0]|\.\.|/.*/")


def check_encoder_name(encoder: str, remedy: str) -> None:
    if _NAMES_A_PATH.search(encoder.strip()):
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, f"The service takes no path on the server for an `encoder`. {remedy}"
        )


def check_name_is_free(session: Session, name: str | None) -> None:
    """Refuse the name of a model that a study is making. That study could not store its model."""
    under_way = sa.select(JobRecord.payload).where(
        JobRecord.cohort_id.is_not(None), JobRecord.status.in_(UNFINISHED)
    )
    if name and any(payload["options"].get("name") == name for payload in session.scalars(under_way)):
        raise MilscopeError(
            ErrorCode.CONFLICT, f"Another job is making a model named {name!r}. Choose another name, or wait."
        )


def check_imported(service: Service, card: ModelCard) -> None:
    # An encoder that one of the models has already was put there by the operator.
    if card.features.encoder not in (other.features.encoder for other in service.models.cards()):
        check_encoder_name(
            card.features.encoder.name,
            "This model's is a folder. Have the operator add it with `milscope models import`.",
        )
    with service.catalog.statements() as session:
        check_name_is_free(session, card.name)
