"""`upload-url` and the list the plain way: Starlette, PyJWT, a psycopg pool and aioboto3."""

from typing import Any
from uuid import uuid4

import jwt
import uvicorn
import uvloop
from psycopg_pool import AsyncConnectionPool
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from aftercommit_common import s3
from aftercommit_common.settings import load
from aftercommit_thumbnail.settings import Settings

ADMITTED = """NOT EXISTS (
    SELECT FROM withdrawals WHERE member_id = %(sub)s AND withdrawn_at >= to_timestamp(%(iat)s))"""
RECORD = f"""
    WITH document AS (
        UPDATE documents SET status = 'PENDING'
        WHERE doc_id = %(doc)s AND owner_id = %(sub)s AND {ADMITTED} RETURNING id, request_token
    )
    INSERT INTO images (id, document, owner_id, purpose, object_key, content_type, size,
                        request_token, abandoned_at, sweep_at)
    SELECT %(id)s, id, %(sub)s, %(purpose)s, %(key)s, %(contentType)s, %(size)s, request_token,
           now() + interval '6 minutes', now() + interval '6 minutes'
    FROM document
"""
PAGE = f"""
    SELECT doc_id, title, updated_at, image_key, status FROM documents
    WHERE owner_id = %(sub)s AND {ADMITTED} ORDER BY updated_at DESC, id DESC LIMIT %(limit)s
"""


async def main(settings: Settings) -> None:
    assert settings.jwt_secret
    secret = settings.jwt_secret.get_secret_value()

    def claims_of(request: Request) -> dict[str, Any]:
        token = request.headers["authorization"].removeprefix("Bearer ")
        return jwt.decode(token, secret, ["HS256"], options={"require": ["exp", "sub"]})

    async def sign(method: str, seconds: int, **parameters: object) -> Any:
        parameters["Bucket"] = settings.s3_bucket
        return await client.generate_presigned_url(method, parameters, seconds)

    async def upload_url(request: Request) -> Response:
        claims, asked, image_id = claims_of(request), await request.json(), uuid4()
        key = f"users/{claims['sub']}/docs/{asked['docId']}/thumbnails/{image_id}.png"
        row = {**asked, **claims, "id": image_id, "key": key, "doc": str(asked["docId"])}
        async with pool.connection() as connection:
            if not (await connection.execute(RECORD, row)).rowcount:
                return JSONResponse({"error": "DOCUMENT_NOT_FOUND"}, 404)
        url = await sign("put_object", 300, Key=key, ContentLength=asked["size"])
        upload = {"imageId": str(image_id), "objectKey": key, "uploadUrl": url}
        return JSONResponse(upload | {"method": "PUT", "expiresInSeconds": 300})

    async def list_documents(request: Request) -> Response:
        asked = claims_of(request) | {"limit": int(request.query_params["limit"])}
        async with pool.connection() as connection:
            rows = await (await connection.execute(PAGE, asked)).fetchall()
        items = [
            {
                "docId": doc_id,
                "title": title,
                "updatedAt": updated_at.isoformat(),
                "thumbnailUrl": key and await sign("get_object", 3600, Key=key),
                "thumbnailStatus": status,
            }
            for doc_id, title, updated_at, key, status in rows
        ]
        return JSONResponse({"items": items, "nextCursor": None})

    routes = [
        Route("/api/images/upload-url", upload_url, methods=["POST"]),
        Route("/api/document", list_documents),
        Route("/readyz", lambda _: Response()),
    ]
    config = uvicorn.Config(
        Starlette(routes=routes), settings.host, settings.port, http="httptools", access_log=False
    )
    url, size = settings.database_url.get_secret_value(), settings.database_connections
    options = {"autocommit": True, "options": "-csearch_path=thumbnail -cjit=off"}
    async with (
        AsyncConnectionPool(url, kwargs=options, min_size=size, open=False) as pool,
        s3.open_client(settings) as client,
    ):
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    uvloop.run(main(load(Settings)))
