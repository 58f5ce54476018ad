"""`covey service`: run services in the foreground."""

from typing import Annotated

from covey.cli.parameters import argument, switch
from covey_schemas.base import SERVICES
from covey_schemas.errors import UsageError
from covey_schemas.validation import nearest

_ALL = "all"


def service(
    names: Annotated[
        list[str],
        argument(
            metavar="NAME...",
            help=f"{', '.join(SERVICES)}, or {_ALL}.",
            autocompletion=lambda: [*SERVICES, _ALL],
        ),
    ],
    skip_damage: Annotated[
        bool, switch("--skip-damage", "Go on without what a damaged log has lost.")
    ] = False,
) -> None:
    """Run services in the foreground. A second instance of one waits as its standby."""
    import asyncio
    import signal

    import uvloop

    from covey import access
    from covey_services.running import log_lines
    from covey_services.running.runner import serve

    wanted = {name.lower().replace("_", "-") for name in names}
    for name in wanted - {*SERVICES, _ALL}:
        raise UsageError(f"there is no service `{name}`. {nearest(name, [*SERVICES, _ALL])}")
    services = [name for name in SERVICES if name in wanted or _ALL in wanted]
    url = access.configured_url()
    log_lines.configure()

    async def run() -> None:
        task = asyncio.ensure_future(serve(url, services, skip_damage))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    uvloop.run(run())
