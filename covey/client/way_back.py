"""How a job's processes reach a cluster of one user from any of its machines."""

import asyncio

from covey import access
from covey.client.link import Link
from covey_schemas import senders

TOKEN = "jobs"
"""The name of the token for jobs that were submitted with the cluster's own home."""


async def variables(link: Link) -> dict[str, str]:
    """What selects this cluster on another machine, which has no home and no token's file.

    With many users, each node's socket does that.
    """
    if senders.of_url(link.url):
        return {}
    if not link.follows_home or access.is_remote():
        return {"COVEY_URL": str(link.url), "COVEY_TOKEN": ""}
    if access.own_address() is None:
        return {"COVEY_HOME": str(access.home())}
    from covey.local.issuing import issue

    # The home's own login works only from this machine.
    token = await asyncio.to_thread(issue, access.home(), senders.Role.SUBMIT, TOKEN)
    return {"COVEY_TOKEN": token.encode()}
