"""A running outbox-worker with its own topics, database, bucket and MongoDB database."""

import json
from contextlib import closing

import psycopg
from pymongo import MongoClient

from devstack import topics
from devstack.service import run_command
from devstack.waiting import eventually

COMMAND = "aftercommit-outbox-worker"


class Rig:
    def __init__(self, box):
        self.box = box
        self.bootstrap = box.stack.kafka.start().bootstrap
        self.bucket = box.bucket()
        self.s3 = self.bucket.client()
        self.mongo_url = box.stack.mongo.start().url
        self.mongo = MongoClient(self.mongo_url)[box.name()]
        self.env = {
            "KAFKA_BOOTSTRAP": self.bootstrap,
            "KAFKA_GROUP": box.name(),
            "KAFKA_SESSION_SECONDS": 6,
            "DELETE_REQUESTS_TOPIC": box.topic(2),
            "DELETE_RESULTS_TOPIC": box.topic(),
            "DEAD_LETTER_TOPIC": box.topic(),
            "DATABASE_URL": box.database(),
            **self.bucket.settings,
            "S3_ALLOW": [f"{self.bucket.bucket}/users/"],
            "MONGO_URL": self.mongo_url,
            "MONGO_ALLOW": [f"{self.mongo.name}.blocks", f"{self.mongo.name}.pages"],
            # The whole retry schedule takes a fifth of a second.
            "OUTBOX_RETRY_BASE_SECONDS": 0.01,
            "OUTBOX_RETRY_CAP_SECONDS": 0.02,
        }

    def close(self):
        self.s3.close()
        with closing(self.mongo.client) as client:
            client.drop_database(self.mongo.name)

    def run(self, arguments, **env):
        return run_command(f"{COMMAND} {arguments}", self.env | env)

    def start(self, **env):
        assert self.run("migrate").returncode == 0
        return self.box.spawn(f"{COMMAND} run", self.env | env).ready()

    def put(self, *keys, bucket=None):
        for key in keys:
            self.s3.put_object(Bucket=bucket or self.bucket.bucket, Key=key, Body=b"x")

    def exists(self, key):
        try:
            self.s3.get_object(Bucket=self.bucket.bucket, Key=key)["Body"].close()
        except self.s3.exceptions.NoSuchKey:
            return False
        return True

    def ids(self, collection="blocks"):
        return [document["_id"] for document in self.mongo[collection].find()]

    def s3_request(self, key, **fields):
        target = {"kind": "s3", "bucket": self.bucket.bucket, "key": key}
        return {"request_id": self.box.name(), **target, **fields}

    def mongo_request(self, **collections):
        target = {"kind": "mongo", "database": self.mongo.name, "collections": collections}
        return {"request_id": self.box.name(), **target}

    def sql(self, statement):
        with psycopg.connect(self.env["DATABASE_URL"], options="-csearch_path=outbox_worker") as db:
            return db.execute(statement).fetchall()

    async def send(self, *requests, **options):
        await topics.produce(self.bootstrap, self.env["DELETE_REQUESTS_TOPIC"], requests, **options)

    async def records(self, setting="DELETE_RESULTS_TOPIC"):
        return await topics.consumed(self.bootstrap, self.env[setting])

    async def answers(self, *requests):
        """Every answer so far to each of these, by request."""
        results = [json.loads(record.value) for record in await self.records()]
        return [
            [result for result in results if result["request_id"] == request["request_id"]]
            for request in requests
        ]

    async def answered(self, *requests, times=1):
        """The latest answer to each, once each has had `times` of them."""

        async def complete():
            answers = await self.answers(*requests)
            assert all(len(found) >= times for found in answers)
            return [found[-1] for found in answers]

        return await eventually(complete, 120)

    async def ask(self, *requests):
        await self.send(*requests)
        return await self.answered(*requests)
