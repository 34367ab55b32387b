"""Who is calling, and whether their token was issued before they withdrew."""

from typing import NamedTuple

from aftercommit_common.auth import InvalidToken, Verifier
from aftercommit_common.database import Database
from aftercommit_thumbnail.errors import ApiError, Code


class Caller(NamedTuple):
    member_id: str
    issued_second: int
    """The token's `iat`; 0 if it has none, which is before every withdrawal."""
    is_backend: bool


async def identify(verifier: Verifier, authorization: str) -> Caller:
    """The bearer of a valid token, or LOGIN_REQUIRED. Withdrawals are for `admit`."""
    scheme, _, token = authorization.strip().partition(" ")
    if scheme.lower() != "bearer":
        raise ApiError(Code.LOGIN_REQUIRED, "Send the header `Authorization: Bearer <token>`.")
    try:
        claims = await verifier.verify(token.lstrip())
    except InvalidToken as invalid:
        raise ApiError(Code.LOGIN_REQUIRED, f"The token is refused: {invalid}.") from None
    # Issuers write scopes as one string or as a list, and some call the claim `scp`.
    scopes = claims.raw.get("scope", claims.raw.get("scp"))
    if isinstance(scopes, str):
        scopes = scopes.split()
    is_backend = isinstance(scopes, list) and "backend" in scopes
    return Caller(claims.member_id, max(claims.issued_at or 0, 0), is_backend)


def withdrawn(member_id: str, issued_second: str) -> str:
    """SQL, true if a token is refused. The arguments are SQL too.

    Asking the database on every call makes a withdrawal hold on all replicas from its commit.
    """
    return f"""coalesce((
        SELECT extract(epoch FROM w.withdrawn_at) >= {issued_second}
        FROM withdrawals AS w WHERE w.member_id = {member_id}
    ), false)"""


async def admit(database: Database, caller: Caller) -> None:
    """Raise LOGIN_REQUIRED if the member withdrew in or after the second of the token."""
    async with database.connection() as connection:
        refused = await connection.execute(
            f"SELECT WHERE {withdrawn('%(member_id)s', '%(issued_second)s')}", caller._asdict()
        )
    if refused.rowcount:
        raise ApiError(Code.LOGIN_REQUIRED, "The token was issued before its member withdrew.")
