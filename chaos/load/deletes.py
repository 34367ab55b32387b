"""The application asks for objects and documents to be deleted, beside others that must stay."""

import asyncio
from random import Random
from typing import Any, Self

from botocore.exceptions import BotoCoreError, ClientError
from pymongo import AsyncMongoClient
from pymongo.errors import PyMongoError

from chaos.broker import DELETE_REQUESTS
from chaos.load.application import Application, new_id
from chaos.retrying import persist

STORAGE_ERRORS = (BotoCoreError, ClientError, PyMongoError)


class Deletes:
    def __init__(self, app: Application) -> None:
        self._app = app
        env = app.deployment.env
        self._bucket = env["S3_BUCKET"]
        self._s3 = app.deployment.system.wiring.bucket.client()
        self._mongo: AsyncMongoClient[dict[str, Any]] = AsyncMongoClient(
            env["MONGO_URL"], journal=True
        )
        self._blocks = self._mongo.app.blocks

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._s3.close()
        await self._mongo.close()

    async def of_an_object(self, rng: Random) -> None:
        """One in ten is outside the worker's prefix, and one in ten has a namesake that stays."""
        luck, name = rng.random(), new_id(rng)
        forbidden = luck < 0.1
        key = f"{'private' if forbidden else 'users'}/exports/{name}"
        await self._put(key, kept=forbidden)
        if luck > 0.9:
            await self._put(f"{key}.copy", kept=True)
        request = {"kind": "s3", "bucket": self._bucket, "key": key}
        await self._ask(name, request, "FAILED" if forbidden else "DONE")

    async def of_blocks(self, rng: Random) -> None:
        kept, *doomed = ids = [new_id(rng) for _ in range(rng.randint(2, 12))]

        async def insert() -> None:
            await self._blocks.delete_many({"_id": {"$in": ids}})
            await self._blocks.insert_many({"_id": one} for one in ids)

        await persist(insert, PyMongoError, seconds=None)
        self._app.history.kept_blocks.add(kept)
        request = {"kind": "mongo", "database": "app", "collections": {"blocks": doomed}}
        await self._ask(new_id(rng), request, "DONE")

    async def objects(self) -> set[str]:
        def listing() -> set[str]:
            pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket)
            return {entry["Key"] for page in pages for entry in page.get("Contents", ())}

        return await asyncio.to_thread(listing)

    async def blocks(self) -> set[str]:
        return {block["_id"] async for block in self._blocks.find()}

    async def _put(self, key: str, *, kept: bool) -> None:
        # With no time limit: a PUT that was given up could land after its object's deletion.
        await persist(
            lambda: asyncio.to_thread(self._s3.put_object, Bucket=self._bucket, Key=key, Body=b"x"),
            *STORAGE_ERRORS,
            seconds=None,
        )
        if kept:
            self._app.history.kept_objects.add(key)

    async def _ask(self, name: str, request: dict[str, Any], owed: str) -> None:
        self._app.history.delete_requests[name] = owed
        await self._app.broker.publish(DELETE_REQUESTS, name, {"request_id": name, **request})
