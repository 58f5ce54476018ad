"""`covey dashboard`: the cluster and its past in a browser."""

import asyncio
import signal
from pathlib import Path
from typing import Annotated

from covey.cli.parameters import file_argument, option
from covey.cli.terminal.progress import progress
from covey.cli.terminal.text import remark

_USUAL_PORT = 8377


def dashboard(
    file: Annotated[
        Path | None, file_argument("[FILE]", "An export. Default: the live cluster.")
    ] = None,
    port: Annotated[
        int | None,
        option("N", f"Default: {_USUAL_PORT}, or any if that is taken.", min=0, max=65535),
    ] = None,
) -> None:
    """Serve a page of the cluster and its past, and /metrics. Prints its link."""
    from covey.dashboard import guard, server
    from covey.dashboard.history import History
    from covey.dashboard.live import Live

    token = guard.choose_token()
    with server.listen([_USUAL_PORT, 0] if port is None else [port]) as listener:
        link = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"

        async def serve(source: Live | History, secret: guard.Secret | None = None) -> None:
            stop = asyncio.Event()
            async with server.serving(source, listener, token, secret):
                for number in (signal.SIGINT, signal.SIGTERM):
                    asyncio.get_running_loop().add_signal_handler(number, stop.set)
                print(link, flush=True)
                remark("the dashboard runs until Ctrl-C. Its link shows all that you can read.")
                if secret:
                    remark(f"an action, such as a cancel, asks for the secret in {secret.file}")
                await stop.wait()

        async def follow() -> None:
            async with Live(remark) as live:
                with progress("reading the log") as update:
                    await live.start(update)
                with guard.new_secret() as secret:
                    await serve(live, secret)

        if file is None:
            asyncio.run(follow())
        else:
            with progress("reading the export") as update:
                history = History.of_file(file, update, remark)
            asyncio.run(serve(history))
