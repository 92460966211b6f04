"""Projects, their tokens, and what they hold on disk."""

from fastapi import APIRouter

from milscope.catalog.projects import ensure_project, project_names, remove_project
from milscope.catalog.tables import TokenRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.projects import NewToken, Project, Storage, TokenRequest, TokenRow
from milscope_service.dependencies import CallerDep, ReachDep, WholeServiceDep
from milscope_service.resources.storage import measure_storage

router = APIRouter(tags=["projects"])


@router.get("/projects")
def list_projects(service: ReachDep) -> list[Project]:
    """List the projects that the token reaches."""
    return [Project(name=name) for name in project_names(service.catalog)]


@router.post("/projects", status_code=201)
def create_project(project: Project, service: WholeServiceDep, caller: CallerDep) -> Project:
    """Make a project, unless it exists."""
    with service.catalog.transaction() as session:
        name = ensure_project(session, project.name)
    service.lookups.forget()
    service.audit.record(caller, "added", project=name)
    return Project(name=name)


@router.delete("/projects/{project_name}", status_code=204)
def delete_project(project_name: str, service: WholeServiceDep, caller: CallerDep) -> None:
    """Remove a project that has no slide, cohort, model or token."""
    remove_project(service.catalog, project_name)
    service.lookups.forget()
    service.audit.record(caller, "removed", project=project_name)


@router.get("/storage")
def read_storage(service: WholeServiceDep) -> Storage:
    """What each project holds on disk, and what `milscope storage --prune` would remove."""
    return measure_storage(service.catalog)


@router.get("/tokens")
def list_tokens(service: WholeServiceDep) -> list[TokenRow]:
    """List the tokens' names and rights, oldest first."""
    return [_row(record) for record in service.tokens.records()]


@router.post("/tokens", status_code=201)
def create_token(asked: TokenRequest, service: WholeServiceDep, caller: CallerDep) -> NewToken:
    token = service.tokens.create(asked.name, read_only=asked.read_only, projects=asked.projects)
    service.lookups.forget()
    service.audit.record(caller, "made a token", token_name=asked.name)
    [row] = (it for it in list_tokens(service) if it.name == asked.name)
    return NewToken(**dict(row), token=token)


@router.delete("/tokens/{token_name}", status_code=204)
def revoke_token(token_name: str, service: WholeServiceDep, caller: CallerDep) -> None:
    """End a token, and every browser session made from it."""
    if token_name == caller.name:
        raise MilscopeError(ErrorCode.CONFLICT, "This is your own token. Use another one to revoke it.")
    service.tokens.revoke(token_name)
    service.lookups.forget()
    service.audit.record(caller, "revoked a token", token_name=token_name)


def _row(record: TokenRecord) -> TokenRow:
    fields = {name: getattr(record, name) for name in TokenRow.model_fields}
    return TokenRow.model_validate(fields | {"projects": record.projects or []})
