"""The test takes outbox-worker's part on the two topics."""

import json

import pytest

from devstack.waiting import eventually

from .deployment import ok, refusal


@pytest.fixture
def requests_for(deployment, consumed):
    async def requests_for(image, count=1):
        async def published():
            records = await consumed(deployment.env["DELETE_REQUESTS_TOPIC"])
            found = [json.loads(record.value) for record in records]
            found = [one for one in found if one["key"] == image["objectKey"]]
            return len(found) == count and found

        return await eventually(published)

    return requests_for


@pytest.fixture
def answer(deployment, produce, member, doc, requests_for):
    """Returns when the service has been through the answers."""

    async def answer(*results):
        last = retire(member, doc)
        done = (await requests_for(last))[0] | {"status": "DONE", "error": None}
        await produce(deployment.env["DELETE_RESULTS_TOPIC"], [*results, done])
        await eventually(lambda: member.status(last) == "DELETED")

    return answer


def retire(member, doc):
    upload = ok(member.upload_url(doc, 1, purpose="DOC_CONTENT"))
    return ok(member.call("DELETE", f"/api/images/{upload['imageId']}"))


async def test_failed_deletion_is_shown_and_asked_for_again_under_a_new_id(
    deployment, member, doc, requests_for, answer
):
    image = retire(member, doc)
    (first,) = await requests_for(image)
    assert (first["kind"], first["bucket"]) == ("s3", deployment.bucket.bucket)
    await answer(first | {"status": "FAILED", "error": "AccessDenied"})
    await eventually(lambda: deployment.service.metric("aftercommit_thumbnail_failed_deletions"))
    assert member.status(image) == "DELETING"

    deployment.sql(
        "UPDATE deletions SET retry_at = retry_at - interval '61 s' WHERE object_key = %s",
        image["objectKey"],
    )
    _, second = await requests_for(image, 2)
    await answer(first | {"status": "DONE"})
    assert member.status(image) == "DELETING"
    await answer(second | {"status": "DONE"}, second | {"status": "DONE"})
    assert member.status(image) == "DELETED"


async def test_other_producers_results_change_nothing(deployment, member, doc, consumed, answer):
    image = retire(member, doc)
    foreign = [
        {"request_id": 7, "status": "DONE", "kind": "s3", "key": image["objectKey"]},
        {"request_id": "a", "status": "FAILED", "kind": "mongo", "collections": {"blocks": [1]}},
        {"request_id": "thumbnail-\0", "status": "DONE", "key": "\0"},
        {"request_id": "thumbnail-7", "status": "DONE", "kind": "mongo", "database": "app"},
    ]
    await answer(*foreign)
    assert member.status(image) == "DELETING"
    letters = await consumed(deployment.env["DEAD_LETTER_TOPIC"])
    assert not [letter for letter in letters if b"request_id" in letter.value]


async def test_deleted_image_is_forgotten_after_a_week(
    deployment, member, doc, requests_for, answer
):
    waiting, gone = retire(member, doc), retire(member, doc)
    await answer((await requests_for(gone))[0] | {"status": "DONE"})
    deployment.sql(
        "UPDATE images SET sweep_at = sweep_at - interval '7 days' WHERE owner_id = %s", member.id
    )
    path = f"/api/images/{gone['imageId']}"
    await eventually(lambda: member.call("GET", path).status_code != 200)
    assert refusal(member.call("GET", path)) == (404, "IMAGE_NOT_FOUND")
    assert member.status(waiting) == "DELETING"
