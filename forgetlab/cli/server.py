"""Commands that start the app."""

from typing import Annotated

import typer

lazy from forgetlab.web.app import serve_app

commands = typer.Typer()

Host = Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 lets other machines in.")]
Port = Annotated[int, typer.Option(min=1, max=65535)]


@commands.command("demo")
def run_demo(host: Host = "127.0.0.1", port: Port = 8501) -> None:
    """Start the app with real people beside a small model, and a task to take yourself."""
    serve_app(host, port, is_demo=True)


@commands.command("serve")
def run_server(host: Host = "127.0.0.1", port: Port = 8501) -> None:
    """Start the app, and print the researcher's link."""
    serve_app(host, port)
