"""A thumbnail service on real servers, and a member who calls it as a browser would."""

import secrets
import time
from urllib.parse import quote

import httpx
import jwt
import psycopg

from devstack.ports import free_port
from devstack.service import run_command
from devstack.waiting import wait_until

from .pictures import png

SECRET = secrets.token_hex(32)
ORIGIN = "https://app.example.com"


def token(member_id, **claims):
    now = int(time.time())
    claims = {"sub": member_id, "iat": now, "exp": now + 3600, **claims}
    return jwt.encode({name: one for name, one in claims.items() if one is not None}, SECRET)


def ok(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()


def refusal(reply):
    """The status and code of an error, whose shape is checked."""
    error = reply.json()
    assert error.keys() == {"status", "error", "message"}, error
    assert error["status"] == reply.status_code
    return error["status"], error["error"]


class Deployment:
    """Its own database, bucket and topics. Nothing runs until `start`."""

    def __init__(self, box, **settings):
        self.box = box
        self.bucket = box.bucket()
        self.s3 = self.bucket.client()
        self.http = httpx.Client(timeout=60, trust_env=False)
        self.shared = {
            "KAFKA_BOOTSTRAP": box.stack.kafka.start().bootstrap,
            "KAFKA_SESSION_SECONDS": 6,
            "DATABASE_URL": box.database(),
            "DEAD_LETTER_TOPIC": box.topic(),
            "DELETE_REQUESTS_TOPIC": box.topic(),
            "DELETE_RESULTS_TOPIC": box.topic(),
            **self.bucket.settings,
        }
        self.env = {
            **self.shared,
            "KAFKA_GROUP": box.name(),
            "MEMBER_EVENTS_TOPIC": box.topic(),
            "JWT_SECRET": SECRET,
            "S3_BUCKET": self.bucket.bucket,
            "ALLOWED_ORIGINS": ORIGIN,
            "SWEEP_SECONDS": 0.3,
            **settings,
        }
        self.command("migrate", check=True)

    def command(self, words, check=False, **settings):
        return run_command(f"aftercommit-thumbnail {words}", self.env | settings, check=check)

    def start(self, **settings):
        """Start a replica. New members call the latest."""
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        env = self.env | {"PORT": port, **settings}
        self.service = self.box.spawn("aftercommit-thumbnail run", env).ready()
        return self

    def with_worker(self):
        """Start outbox-worker too, for the tests that span both services."""
        allowed = f"{self.bucket.bucket}/users/"
        env = self.shared | {"KAFKA_GROUP": self.box.name(), "S3_ALLOW": allowed}
        run_command("aftercommit-outbox-worker migrate", env, check=True)
        self.box.spawn("aftercommit-outbox-worker run", env).ready()
        return self

    def member(self, member_id=None, **claims):
        return Member(self.http, self.url, member_id or secrets.token_hex(6), claims)

    def sql(self, statement, *parameters):
        options = "-c search_path=thumbnail"
        with psycopg.connect(self.shared["DATABASE_URL"], options=options) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def keys(self, prefix=""):
        pages = self.s3.get_paginator("list_objects_v2")
        found = pages.paginate(Bucket=self.bucket.bucket, Prefix=prefix).search("Contents[].Key")
        return {key for key in found if key}

    def put(self, key, data):
        self.s3.put_object(Bucket=self.bucket.bucket, Key=key, Body=data)

    def fill(self, doc_id, count, purpose="DOC_CONTENT", status="ACTIVE"):
        """Give a document rows of images, with no objects. Their keys start with its id."""
        rows = self.sql(
            """INSERT INTO images (id, document, owner_id, purpose, object_key, content_type, size,
                                   file_name, request_token, status, abandoned_at)
               SELECT gen_random_uuid(), id, owner_id, %s, doc_id || n, 'image/png', 1,
                      'holiday.png', 0, %s, now()
               FROM documents, generate_series(1, %s) AS n WHERE doc_id = %s RETURNING id::text""",
            *(purpose, status, count, doc_id),
        )
        return [{"imageId": image_id} for (image_id,) in rows]

    def steps(self, doc_id):
        """How many of the images from `fill` each transaction has queued for deletion."""
        queued = """SELECT count(*) FROM deletions WHERE starts_with(object_key, %s)
                    GROUP BY created_at ORDER BY created_at"""
        return [count for (count,) in self.sql(queued, doc_id)]

    def abandon(self, *uploads):
        """Let the uploads' time run out."""
        self.sql(
            """UPDATE images SET abandoned_at = now(), sweep_at = now()
               WHERE id = ANY (%s::uuid[])
                 AND sweep_at IS NOT NULL AND status IN ('PENDING', 'ACTIVE')""",
            [upload["imageId"] for upload in uploads],
        )


def staging_key(upload):
    return f"users/.staging/{upload['imageId']}"


class Member:
    def __init__(self, http, url, member_id, claims):
        self.http, self.url, self.id = http, url, member_id
        self.headers = {"Authorization": f"Bearer {token(member_id, **claims)}"}

    def call(self, method, path, body=None, **options):
        return self.http.request(
            method, self.url + path, json=body, headers=self.headers, **options
        )

    def on_document(self, method, doc_id, rest="", body=None):
        return self.call(method, f"/api/document/{quote(str(doc_id), safe='')}{rest}", body)

    def create(self, title="Notes", **fields):
        return ok(self.call("POST", "/api/document", {"title": title, **fields}))["docId"]

    def save(self, doc_id):
        return ok(self.on_document("PUT", doc_id, "/save/1"))["thumbnail"]["requestToken"]

    def upload_url(self, doc_id, size, content_type="image/png", purpose="DOC_THUMBNAIL"):
        body = {"docId": doc_id, "contentType": content_type, "size": size, "purpose": purpose}
        return self.call("POST", "/api/images/upload-url", body)

    def put(self, upload, data, content_type="image/png"):
        headers = {"Content-Type": content_type}
        return self.http.request(
            upload["method"], upload["uploadUrl"], content=data, headers=headers
        )

    def upload(self, doc_id, data=None, content_type="image/png", purpose="DOC_THUMBNAIL"):
        """A PENDING image with its bytes in place."""
        data = data or png()
        upload = ok(self.upload_url(doc_id, len(data), content_type, purpose))
        self.put(upload, data, content_type).raise_for_status()
        return upload

    def complete(self, upload):
        return self.call("POST", f"/api/images/{upload['imageId']}/complete")

    def image(self, doc_id, data=None, **options):
        """An ACTIVE image: the replies of `upload-url` and `complete` together."""
        upload = self.upload(doc_id, data, **options)
        return upload | ok(self.complete(upload))

    def confirm(self, doc_id, image, request_token, signature="s"):
        body = {"imageId": image["imageId"], "requestToken": request_token, "signature": signature}
        return self.on_document("PUT", doc_id, "/thumbnail", body)

    def thumbnail(self, doc_id, data=None, signature="s"):
        """Save, upload and confirm."""
        request_token = self.save(doc_id)
        image = self.image(doc_id, data)
        return image | ok(self.confirm(doc_id, image, request_token, signature))

    def status(self, image):
        return ok(self.call("GET", f"/api/images/{image['imageId']}"))["status"]

    def await_status(self, image, status):
        wait_until(lambda: self.status(image) == status)

    def documents(self, **query):
        return ok(self.call("GET", "/api/document", params=query))["items"]

    def listed(self, doc_id):
        return next(item for item in self.documents(limit=200) if item["docId"] == doc_id)

    def fetch(self, url):
        return self.http.get(url).raise_for_status().content
