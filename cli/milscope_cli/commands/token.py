import secrets
import time
from datetime import datetime
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from milscope.catalog.tokens import Tokens


@click.group(invoke_without_command=True)
@click.option("--name", help="Who will hold it. The audit log shows this name.")
@click.option("--read-only", is_flag=True, help="It can look, but not send, cancel or delete.")
@click.option(
    "--project", "projects", multiple=True, help="A project that it reaches. With none, it reaches them all."
)
@click.pass_context
def token(context: click.Context, name: str | None, read_only: bool, projects: tuple[str, ...]) -> None:
    """Make a token and print it. It cannot be shown again."""
    from milscope.settings import Settings
    from milscope_service.address import sign_in_link

    if context.invoked_subcommand is None:
        name = name or f"token-{secrets.token_hex(3)}"
        secret = _tokens().create(name, read_only=read_only, projects=projects)
        click.echo(secret)
        link = sign_in_link(Settings(), "http://127.0.0.1:8000", secret)
        click.echo(f"Its name is {name}. In a browser: {link}", err=True)


@token.command("list")
def list_tokens() -> None:
    """Show the tokens' names, and any projects that they are limited to."""
    for record in _tokens().records():
        access = "read-only" if record.read_only else "read-write"
        limit = f"  ({', '.join(record.projects)})" if record.projects else ""
        made = datetime.fromtimestamp(record.created_at)
        click.echo(f"{made:%Y-%m-%d %H:%M}  {access:10}  {record.name}{limit}")


@token.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a token, and every browser session made from it."""
    from milscope.catalog.tokens import RECHECK_SECONDS

    _tokens().revoke(name)
    time.sleep(RECHECK_SECONDS)  # after which no gateway accepts it
    click.echo(f"Revoked {name}.")


def _tokens() -> "Tokens":
    from milscope.catalog.database import Catalog
    from milscope.catalog.tokens import Tokens
    from milscope.settings import Settings

    settings = Settings()
    catalog = Catalog(settings)
    catalog.migrate()
    return Tokens(catalog, settings)
