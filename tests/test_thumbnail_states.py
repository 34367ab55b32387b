"""Random calls to thumbnail, with the real outbox-worker behind it, against a model."""

from dataclasses import dataclass
from itertools import count
from random import Random

from devstack.waiting import wait_until
from services.thumbnail.tests.deployment import Deployment, ok, refusal, staging_key
from services.thumbnail.tests.pictures import HTML, png

THUMBNAIL, CONTENT = "DOC_THUMBNAIL", "DOC_CONTENT"
NOT_A_PICTURE = HTML.ljust(len(png()))
NO_IMAGE, NO_DOCUMENT = (404, "IMAGE_NOT_FOUND"), (404, "DOCUMENT_NOT_FOUND")
STALE, NOT_COMPLETED = (409, "STALE_THUMBNAIL_REQUEST"), (409, "IMAGE_UPLOAD_NOT_COMPLETED")
WRONG_PURPOSE, BAD_TYPE = (400, "INVALID_THUMBNAIL_PURPOSE"), (400, "INVALID_IMAGE_CONTENT_TYPE")

SENDS = ["picture", "html", "nothing"]
SEEDS, STEPS = range(3), 120
OUTCOMES = {
    "complete": {"ok", NO_IMAGE, NOT_COMPLETED, BAD_TYPE},
    "confirm": {"ok", NO_IMAGE, NO_DOCUMENT, STALE, NOT_COMPLETED, WRONG_PURPOSE},
    "delete": {"ok", WRONG_PURPOSE},
}


@dataclass(eq=False)
class Document:
    id: str
    status: str = "EMPTY"
    token: int = 0
    confirmed: int = -1
    current: "Image | None" = None
    deleted: bool = False


@dataclass(eq=False)
class Image:
    upload: dict
    document: Document
    purpose: str
    token: int
    data: bytes | None = None
    status: str = "PENDING"

    @property
    def unused(self):
        waits = self.purpose == THUMBNAIL and self is not self.document.current
        return self.status == "PENDING" or (self.status == "ACTIVE" and waits)

    def give_up(self):
        self.status, document = "RETIRED", self.document
        if self.purpose == THUMBNAIL and self.token == document.token:
            document.status = "READY" if document.confirmed == document.token else "FAILED"


class Editor:
    """A member with two documents. Each method makes a call, and follows it in the model."""

    def __init__(self, deployment, seen):
        self.deployment, self.member, self.seen = deployment, deployment.member(), seen
        self.documents = [Document(self.member.create()) for _ in range(2)]
        self.images = []
        self.seeds = count()

    def step(self, rng):
        # One of the latest images, which are the ones that a client still holds.
        slot, image = rng.randrange(2), rng.choice(self.images[-5:])
        purpose, sends = rng.choice([THUMBNAIL, THUMBNAIL, CONTENT]), rng.choice(SENDS)
        weighted = [
            (3, self.edit, slot, rng.random() < 0.6),
            (2, self.save, slot),
            (3, self.upload, slot, purpose, sends),
            (1, self.insert_content, slot),
            (2, self.put, image, sends != "html"),
            (5, self.complete, image),
            (7, self.confirm, image, rng.choice([image.token, image.document.token])),
            (1, self.time_out, [image]),
            (1, self.delete_image, image),
            (1, self.delete_document, slot),
        ]
        ((_, action, *arguments),) = rng.choices(weighted, [one[0] for one in weighted])
        action(*arguments)

    def expect(self, call, reply, expected):
        assert ("ok" if reply.status_code == 200 else refusal(reply)) == expected
        self.seen[call].add(expected)

    def edit(self, slot, confirm):
        """The usual calls in a row, which chance alone would seldom line up."""
        self.save(slot)
        self.complete(image := self.upload(slot, THUMBNAIL, "picture"))
        if confirm:
            self.confirm(image, image.token)

    def save(self, slot):
        document = self.documents[slot]
        document.token += 1
        document.status = "READY" if document.current else "PENDING"
        assert self.member.save(document.id) == document.token

    def upload(self, slot, purpose, sends):
        document = self.documents[slot]
        upload = ok(self.member.upload_url(document.id, len(png()), purpose=purpose))
        self.images.append(image := Image(upload, document, purpose, document.token))
        if purpose == THUMBNAIL:
            document.status = "PENDING"
        if sends != "nothing":
            self.put(image, sends == "picture")
        return image

    def insert_content(self, slot):
        self.complete(self.upload(slot, CONTENT, "picture"))

    def put(self, image, valid):
        """An upload URL goes on working, whatever has become of its image."""
        data = png(next(self.seeds)) if valid else NOT_A_PICTURE
        self.member.put(image.upload, data).raise_for_status()
        if image.status == "PENDING":
            image.data = data

    def complete(self, image):
        expected = "ok"
        if image.status == "RETIRED":
            expected = NO_IMAGE
        elif image.data is None:
            expected = NOT_COMPLETED
        elif image.data == NOT_A_PICTURE:
            expected = BAD_TYPE
            image.give_up()
        else:
            image.status = "ACTIVE"
        self.expect("complete", self.member.complete(image.upload), expected)

    def confirm(self, image, request_token):
        document, expected = image.document, "ok"
        if document.deleted:
            expected = NO_DOCUMENT
        elif request_token != document.token:
            expected = STALE
            if image.status == "ACTIVE" and image.unused and image.token < document.confirmed:
                image.status = "RETIRED"
        elif image.purpose == CONTENT:
            expected = WRONG_PURPOSE
        elif image.status == "PENDING":
            expected = NOT_COMPLETED
        elif document.confirmed == document.token and image is not document.current:
            expected = STALE
        elif image.status == "RETIRED":
            expected = NO_IMAGE
        else:
            if document.current not in (None, image):
                document.current.status = "RETIRED"
            document.current, document.confirmed, document.status = image, request_token, "READY"
        reply = self.member.confirm(document.id, image.upload, request_token)
        self.expect("confirm", reply, expected)

    def delete_image(self, image):
        reply = self.member.call("DELETE", f"/api/images/{image.upload['imageId']}")
        self.expect("delete", reply, "ok" if image.purpose == CONTENT else WRONG_PURPOSE)
        if image.purpose == CONTENT:
            image.status = "RETIRED"

    def delete_document(self, slot):
        document, self.documents[slot] = self.documents[slot], Document(self.member.create())
        ok(self.member.on_document("DELETE", document.id))
        document.deleted = True
        for image in self.images:
            if image.document is document:
                image.status = "RETIRED"

    def check_thumbnails_are_served(self):
        listed = {}
        for item in self.member.documents():
            url = item["thumbnailUrl"]
            listed[item["docId"]] = item["thumbnailStatus"], url and self.member.fetch(url)
        assert listed == {
            one.id: (one.status, one.current and one.current.data) for one in self.documents
        }

    def time_out(self, images):
        self.deployment.abandon(*(image.upload for image in images))
        for image in images:
            if image.unused:
                image.give_up()
                wait_until(lambda one=image: self.member.status(one.upload).startswith("DELET"))

    def check_at_rest(self):
        """At rest, the bucket holds exactly the live images, with the bytes that were checked."""
        self.time_out(self.images)
        staged = {staging_key(image.upload) for image in self.images}
        wait_until(lambda: not staged & self.deployment.keys("users/.staging/"))
        wait_until(lambda: not self.deployment.sql("SELECT 1 FROM deletions"))
        live = [image for image in self.images if image.status == "ACTIVE"]
        keys = {image.upload["objectKey"] for image in live}
        assert self.deployment.keys(f"users/{self.member.id}/") == keys
        for image in self.images:
            got = ok(self.member.call("GET", f"/api/images/{image.upload['imageId']}"))
            if image in live:
                assert self.member.fetch(got["imageUrl"]) == image.data
            else:
                assert got["status"] == "DELETED"


def test_bucket_ends_with_exactly_the_live_images(sandbox):
    # Nothing runs out of time unless the test says so.
    deployment = Deployment(sandbox, GRACE_SECONDS=3600, SWEEP_SECONDS=0.1).start().with_worker()
    seen = {call: set() for call in OUTCOMES}
    for seed in SEEDS:
        editor, rng = Editor(deployment, seen), Random(seed)
        editor.edit(0, confirm=True)
        for _ in range(STEPS):
            editor.step(rng)
            editor.check_thumbnails_are_served()
        editor.check_at_rest()
    assert seen == OUTCOMES
    assert deployment.command("reconcile").returncode == 0
