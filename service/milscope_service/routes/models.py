"""The models that a job can name."""

import logging

from fastapi import APIRouter

from milscope.errors import MilscopeError
from milscope.schemas.api import Models
from milscope.schemas.model_card import without_digests
from milscope_service.dependencies import ServiceDep

router = APIRouter(prefix="/models", tags=["models"])


@router.get("")
def list_models(service: ServiceDep) -> Models:
    """A model that is added while the service runs is listed at once."""
    cards = []
    for name in service.models.names():
        try:
            cards.append(without_digests(service.models.card(name)))
        except MilscopeError as error:  # one damaged model must not hide the others
            logging.getLogger("milscope.models").warning(str(error), extra={"model": name})
    return Models(items=cards, default=service.settings.default_model)
