"""Browsers edit documents: they replace thumbnails, lose races, give up, and delete."""

import io
from random import Random
from typing import Any

import aiohttp
from PIL import Image
from yarl import URL

from chaos.history import Document
from chaos.load.application import Application, new_id
from chaos.retrying import persist

Json = dict[str, Any]
_CALL_SECONDS = 8


class _Unavailable(Exception):
    pass


def picture(rng: Random) -> bytes:
    png = io.BytesIO()
    Image.frombytes("RGB", (16, 16), rng.randbytes(16 * 16 * 3)).save(png, "PNG")
    return png.getvalue()


class Browser:
    """One member. A call is repeated, on any replica, until it has a clear answer."""

    def __init__(self, app: Application, token: str, rng: Random) -> None:
        self._app = app
        self._headers = {"Authorization": f"Bearer {token}"}
        self._rng = rng

    async def edit(self) -> Document:
        """Take one new document through a few saves."""
        _, created = await self.call("create", "POST", "/document", {"title": "Minutes"})
        name = created["docId"]
        document = self._app.history.documents[name] = Document()
        for _ in range(self._rng.randint(1, 4)):
            current = await self._replace_thumbnail(name, document)
            await self._rng.choice([self._add_image, self._lose_a_race, self._give_up])(name)
            await self._look_at(current)
        if self._rng.random() < 0.4:
            await self.call("delete", "DELETE", f"/document/{name}")
            document.deleted = True
        return document

    async def listing(self) -> dict[str, str | None]:
        listed: dict[str, str | None] = {}
        query = "limit=100"
        while True:
            _, page = await self.call("list", "GET", f"/document?{query}")
            for item in page["items"]:
                url = item["thumbnailUrl"]
                listed[item["docId"]] = url and self._app.deployment.key_of(url)
            if not page["nextCursor"]:
                return listed
            query = f"limit=100&cursor={page['nextCursor']}"

    async def call(
        self, operation: str, method: str, path: str, body: Json | None = None
    ) -> tuple[int, Json]:
        async def attempt() -> tuple[int, Json]:
            url = f"{self._app.any_replica('thumbnail', self._rng).url}/api{path}"
            async with self._app.http.request(method, url, json=body, headers=self._headers) as r:
                self._count(operation, r.status)
                if r.status >= 500:
                    raise _Unavailable
                self._app.history.events += 1
                return r.status, await r.json()

        return await persist(attempt, aiohttp.ClientError, _Unavailable, seconds=_CALL_SECONDS)

    async def put(self, name: str, purpose: str, png: bytes) -> Json | None:
        """Upload without completing. None if an outage outlasted the URL."""
        wanted = {"docId": name, "contentType": "image/png", "size": len(png), "purpose": purpose}
        _, slot = await self.call("upload-url", "POST", "/images/upload-url", wanted)
        status = await self._storage(
            "PUT", slot["uploadUrl"], data=png, headers={"Content-Type": "image/png"}
        )
        self._count("upload", status)
        return slot if status == 200 else None

    async def complete(self, slot: Json) -> tuple[int, Json]:
        return await self.call("complete", "POST", f"/images/{slot['imageId']}/complete")

    async def _upload(self, name: str, purpose: str) -> Json:
        while True:
            if slot := await self.put(name, purpose, picture(self._rng)):
                status, image = await self.complete(slot)
                if status == 200:
                    return image

    async def _save(self, name: str) -> int:
        _, saved = await self.call("save", "PUT", f"/document/{name}/save/{new_id(self._rng)}", {})
        return int(saved["thumbnail"]["requestToken"])

    async def _confirm(self, operation: str, name: str, request_token: int, image: Json) -> bool:
        body = {"imageId": image["imageId"], "requestToken": request_token, "signature": "drawn"}
        return (await self.call(operation, "PUT", f"/document/{name}/thumbnail", body))[0] == 200

    async def _replace_thumbnail(self, name: str, document: Document) -> str:
        """Return the new thumbnail's URL."""
        while True:
            request_token = await self._save(name)
            image = await self._upload(name, "DOC_THUMBNAIL")
            if await self._confirm("confirm", name, request_token, image):
                document.thumbnail = image["objectKey"]
                return str(image["imageUrl"])

    async def _add_image(self, name: str) -> None:
        image = await self._upload(name, "DOC_CONTENT")
        if self._rng.random() < 0.5:
            await self.call("delete", "DELETE", f"/images/{image['imageId']}")
        else:
            self._app.history.documents[name].images.append(image["objectKey"])

    async def _lose_a_race(self, name: str) -> None:
        request_token = await self._save(name)
        image = await self._upload(name, "DOC_THUMBNAIL")
        await self._save(name)
        await self._confirm("confirm-stale", name, request_token, image)

    async def _give_up(self, name: str) -> None:
        await self.put(name, "DOC_THUMBNAIL", picture(self._rng))

    async def _look_at(self, url: str) -> None:
        if await self._storage("GET", url) == 404:
            self._app.history.vanished.append(self._app.deployment.key_of(url))

    async def _storage(self, method: str, url: str, **request: Any) -> int:
        async def attempt() -> int:
            async with self._app.http.request(method, URL(url, encoded=True), **request) as reply:
                await reply.read()
                if reply.status >= 500:
                    raise _Unavailable
                return reply.status

        return await persist(attempt, aiohttp.ClientError, _Unavailable)

    def _count(self, operation: str, status: int) -> None:
        answers, answer = self._app.history.api_answers, f"{operation} {status}"
        answers[answer] = answers.get(answer, 0) + 1
