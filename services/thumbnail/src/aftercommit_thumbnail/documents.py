"""Creating, saving, listing and deleting documents."""

from uuid import uuid4

from aftercommit_common.database import Database
from aftercommit_common.payloads import id_text
from aftercommit_thumbnail import callers, cursors, shapes
from aftercommit_thumbnail.callers import Caller
from aftercommit_thumbnail.errors import ApiError, Code, document_not_found
from aftercommit_thumbnail.retirement import Retirement
from aftercommit_thumbnail.urls import Urls

_MAX_JSON_INTEGER = 2**53 - 1

_PAGE = f"""
    SELECT doc_id, doc_id_is_int, title, image_key, status, updated_at, id FROM documents
    WHERE owner_id = %(member_id)s AND (updated_at, id) < (%(updated_at)s, %(id)s::bigint)
      AND NOT {callers.withdrawn("%(member_id)s", "%(issued_second)s::bigint")}
    ORDER BY updated_at DESC, id DESC LIMIT %(limit)s
"""


class Documents:
    def __init__(self, database: Database, retirement: Retirement, urls: Urls) -> None:
        self._database = database
        self._retirement = retirement
        self._urls = urls

    async def create(self, caller: Caller, new: shapes.NewDocument) -> shapes.DocumentId:
        """Creating an id again for the same owner changes nothing, so a backend can retry."""
        owner_id = caller.member_id if new.owner_id is None else id_text(new.owner_id, "ownerId")
        if not caller.is_backend and (owner_id != caller.member_id or new.doc_id is not None):
            message = "Only a token with scope `backend` may give ownerId or docId."
            raise ApiError(Code.INVALID_REQUEST, message)
        if new.doc_id in (".", ".."):
            raise ApiError(Code.INVALID_REQUEST, "A docId of . or .. cannot stand in a URL.")
        doc_id = str(uuid4()) if new.doc_id is None else id_text(new.doc_id, "docId")
        is_int = isinstance(new.doc_id, int) and abs(new.doc_id) <= _MAX_JSON_INTEGER
        async with self._database.connection() as connection:
            stored = await connection.execute(
                """
                INSERT INTO documents AS d (doc_id, doc_id_is_int, owner_id, title)
                VALUES (%s, %s, %s, %s)
                ON CONFLICT (doc_id) DO UPDATE SET title = d.title
                WHERE d.owner_id = excluded.owner_id
                """,
                [doc_id, is_int, owner_id, new.title],
            )
        if not stored.rowcount:
            raise ApiError(Code.DOCUMENT_EXISTS, "Another member's document has this docId.")
        return shapes.DocumentId(_as_given(doc_id, is_int))

    async def save(self, caller: Caller, doc_id: str, title: str | None) -> shapes.Saved:
        async with self._database.connection() as connection:
            saved = await connection.execute(
                """
                UPDATE documents SET title = coalesce(%s, title), updated_at = clock_timestamp(),
                    request_token = request_token + 1,
                    status = CASE WHEN image_id IS NULL THEN 'PENDING' ELSE 'READY' END
                WHERE doc_id = %s AND owner_id = %s
                RETURNING updated_at, request_token, signature, status
                """,
                [title, doc_id, caller.member_id],
            )
        if (row := await saved.fetchone()) is None:
            raise document_not_found()
        return shapes.Saved(row[0], shapes.ThumbnailRequest(*row[1:]))

    async def page(self, caller: Caller, asked: shapes.PageRequest) -> shapes.Page:
        """Empty for a caller whose token is refused."""
        after = cursors.decode(asked.cursor)
        limit = min(asked.limit, shapes.MAX_PAGE_ITEMS)
        parameters = {**caller._asdict(), **after._asdict(), "limit": limit + 1}
        async with self._database.connection() as connection:
            found = await connection.execute(_PAGE, parameters, binary=True)
        rows = await found.fetchall()
        read_url = self._urls.read
        items = [
            shapes.ListedDocument(
                _as_given(doc_id, is_int), title, updated_at, key and read_url(key), status
            )
            for doc_id, is_int, title, key, status, updated_at, _ in rows[:limit]
        ]
        if len(rows) == len(items):
            return shapes.Page(items, None)
        return shapes.Page(items, cursors.encode(cursors.Position(*rows[-2][-2:])))

    async def delete(self, caller: Caller, doc_id: str) -> shapes.DocumentId:
        async with self._database.transaction() as connection:
            locked = await connection.execute(
                """SELECT id, doc_id_is_int FROM documents
                   WHERE doc_id = %s AND owner_id = %s FOR UPDATE""",
                [doc_id, caller.member_id],
            )
            if (row := await locked.fetchone()) is None:
                raise document_not_found()
            await self._retirement.documents(connection, [row[0]], "deleted")
        return shapes.DocumentId(_as_given(doc_id, row[1]))


def _as_given(doc_id: str, is_int: bool) -> str | int:
    return int(doc_id) if is_int else doc_id
