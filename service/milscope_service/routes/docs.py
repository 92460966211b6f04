"""The API's own documentation, with nothing from a CDN and no inline script."""

import re
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from milscope.schemas.api import Problem
from milscope_service.problems import PROBLEM_TYPE

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>milscope API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="swagger/swagger-ui.css">
<div id="api"></div>
<script src="swagger/swagger-ui-bundle.js"></script>
<script src="docs/start.js"></script>
</html>"""
_START = 'SwaggerUIBundle({url: "openapi.json", dom_id: "#api", deepLinking: true, validatorUrl: null});'
_POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
_PROJECT = {
    "name": "project",
    "in": "query",
    "schema": {"type": "string"},
    "description": "For a token that reaches several projects: the one to list, or to add to.",
}

router = APIRouter(prefix="/docs", include_in_schema=False)


@router.get("")
async def read_page() -> Response:
    return HTMLResponse(_PAGE, headers={"Content-Security-Policy": _POLICY})


@router.get("/start.js")
async def read_script() -> Response:
    return Response(_START, media_type="text/javascript")


def describe_access_and_errors(openapi: dict[str, Any]) -> None:
    """Add tokens, `project` and errors to the OpenAPI description. FastAPI cannot see them in middleware."""
    components = openapi["components"]
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    openapi["security"] = [{"token": []}]
    components["schemas"]["Problem"] = Problem.model_json_schema()
    del components["schemas"]["Problem"]["additionalProperties"]  # the default, but it spoils the example
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    problem = {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, operations in openapi["paths"].items():
        for operation in operations.values():
            if re.fullmatch(r"/(slides|uploads|jobs|cohorts|models)(?!/\{\w+_id).*", path):
                operation.setdefault("parameters", []).append(_PROJECT)
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {"description": "An error", "content": problem}
