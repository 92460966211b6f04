"""Finding models among projects, and the rules for a new one, whether it is trained or imported."""

import re

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.catalog.parts import UNFINISHED
from milscope.catalog.projects import project_names
from milscope.catalog.tables import JobRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Models
from milscope.schemas.model_card import ModelCard, without_digests
from milscope.schemas.projects import DEFAULT_PROJECT
from milscope_service.service import Service

# Matches an encoder given as a folder or as NAME=FOLDER. Only the command line accepts those.
_NAMES_A_PATH = re.compile(r"(^|:)[./~]|[=\\\0]|\.\.|/.*/")


def list_models(service: Service) -> Models:
    """List the models of every project in scope. Of two with one name, the home project's comes first."""
    cards = {card.name: card for card in service.models.cards()}
    projects = dict.fromkeys(service.models.own_names(), service.settings.project)
    for project in (reached := project_names(service.catalog)):
        if project != service.settings.project:
            for card in service.in_project(project).models.cards():
                if card.name not in cards:
                    cards[card.name], projects[card.name] = card, project
    return Models(
        items=[without_digests(cards[name]) for name in sorted(cards)],
        default=service.models.default(),
        default_is_fixed=service.models.fixed_default is not None,
        shipped=sorted(cards.keys() - projects.keys()),
        projects=projects if reached[1:] else None,
    )


def service_with_model(service: Service, name: str) -> Service:
    """Narrow the service to the project whose model this is."""
    owners = [
        it for it in project_names(service.catalog) if name in service.in_project(it).models.own_names()
    ]
    if not owners or (service.catalog.scope.projects is None and DEFAULT_PROJECT in owners):
        return service
    if owners[1:]:
        raise MilscopeError(
            ErrorCode.CONFLICT,
            f"Several projects have a model named {name!r}. Name the `project`: {', '.join(owners)}.",
        )
    return service.in_project(owners[0])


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
