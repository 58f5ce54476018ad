"""`covey token` and `covey whoami`: who may use a cluster, and as whom."""

from contextlib import suppress
from typing import Annotated

import msgspec

from covey import access, tokens
from covey.cli.connecting import connected
from covey.cli.parameters import AsJson, option, spelled, switch
from covey.cli.terminal.text import format_table, print_json, remark
from covey.local.broker.roles import rabbitmqctl_commands
from covey_schemas import senders
from covey_schemas.errors import CoveyError, UsageError
from covey_schemas.senders import Role, Sender
from covey_schemas.tokens import IssueToken, ListTokens, RevokeToken, TokenView
from covey_schemas.validation import convert


def whoami(as_json: AsJson = False) -> None:
    """Print who the cluster takes you for."""
    me = connected(lambda cluster: cluster.whoami())
    if as_json:
        print_json(me)
    else:
        print(f"{me.user} ({me.role}, {'verified' if me.verified else 'not verified'})")


def token(
    role: Annotated[
        Role | None, spelled(case_sensitive=False, help="Print a token with this role.")
    ] = None,
    name: Annotated[
        str | None,
        spelled("--name", metavar="NAME", help="Its name. One in use prints that token."),
    ] = None,
    user: Annotated[
        str | None, spelled("--user", metavar="NAME", help="Whose it is. Default: yours.")
    ] = None,
    expires: Annotated[
        str | None, option("TIME", "How long it lasts, or never. Default: 90d.")
    ] = None,
    listing: Annotated[bool, switch("--list", "List the tokens' names.")] = False,
    revoke: Annotated[
        str | None, option("NAME", "Revoke a token, and close its connections.")
    ] = None,
    permissions: Annotated[
        str | None,
        option(
            "VHOST",
            "Issue nothing: print what gives the user --name the role on your own RabbitMQ.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Issue, list or revoke the tokens that let others use the cluster."""
    if (role is not None) + listing + (revoke is not None) != 1:
        raise UsageError("give one of --role node|submit|observe|admin, --list and --revoke NAME.")
    if role is None and (name, permissions, expires) != (None, None, None):
        raise UsageError("--name, --expires and --permissions go with --role.")
    me = None if permissions else _verified()
    if me is None and (user or expires or role in (Role.ADMIN, Role.JOIN)):
        raise UsageError(
            "--user, --expires and the role admin need a running cluster with --multi-user."
        )
    if revoke is not None:
        _revoke(me, revoke, user)
    elif role is None:
        _list(me, user, as_json)
    elif permissions is not None:
        print(rabbitmqctl_commands(role, name or f"covey-{role}", permissions))
    else:
        _issue(me, role, name, user, expires, as_json)


def _verified() -> Sender | None:
    """Who you are on the selected cluster, if it is up and has many users."""
    with suppress(CoveyError):
        return senders.of_url(access.broker_url())
    return None


def _issue(
    me: Sender | None,
    role: Role,
    name: str | None,
    user: str | None,
    expires: str | None,
    as_json: bool,
) -> None:
    more = {}
    if me is None:
        from covey.local import issuing

        issued = issuing.issue(access.home(), role, name)
        name, whose = issued.name, ""
    else:
        fields = {"user": user or me.user, "name": name, "expires": expires and expires.lower()}
        query = convert(fields | {"role": Role.JOIN if role == Role.NODE else role}, IssueToken)
        answer = connected(lambda cluster: cluster.ask(query))
        issued, view = tokens.read(answer.token, "the answer"), answer.view
        name, whose = view.name, f" --user {view.user}"
        more = {"user": view.user, "expires": view.expires}
        if view.expires is not None:
            remark(f"it expires at {view.expires.astimezone():%F %T}")
    if as_json:
        print_json({"name": name, "role": role, "token": issued.encode(), **more})
    else:
        print(issued.encode())
    remark(f"keep it secret; `covey token --revoke {name}{whose}` revokes it")
    if issued.authority is None:
        remark("it works only on this machine, since the cluster is up without --listen")


def _revoke(me: Sender | None, name: str, user: str | None) -> None:
    if me is None:
        from covey.local import issuing

        issuing.revoke(access.home(), name)
    else:
        query = convert({"name": None if name == "*" else name, "user": user}, RevokeToken)
        name = ", ".join(view.name for view in connected(lambda cluster: cluster.ask(query)))
    print(f"the token {name} is revoked")


def _list(me: Sender | None, user: str | None, as_json: bool) -> None:
    views: list[TokenView]
    if me is None:
        from covey.local import issuing

        views = issuing.views(access.home())
    else:
        views = connected(lambda cluster: cluster.ask(ListTokens()))
    views = [view for view in views if user in (None, view.user)]
    columns = TokenView.__struct_fields__[: None if any(view.user for view in views) else 4]
    rows = [
        msgspec.structs.asdict(view)
        | {"created": view.created.isoformat()}
        | {"expires": view.expires and view.expires.isoformat(timespec="seconds")}
        for view in views
    ]
    if as_json:
        print_json([{column: row[column] for column in columns} for row in rows])
    else:
        cells = [tuple(str(row[column] or "-") for column in columns) for row in rows]
        print(format_table([tuple(map(str.upper, columns)), *cells]))
