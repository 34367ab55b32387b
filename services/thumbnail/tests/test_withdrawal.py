import time
from datetime import UTC, datetime

from aftercommit_thumbnail.retirement import STEP_IMAGES
from devstack.waiting import eventually

from .deployment import ok, refusal

REFUSED = (401, "LOGIN_REQUIRED")


def withdrawal(member_id, at=None):
    issued_at = datetime.fromtimestamp(at or time.time(), UTC).isoformat()
    return {"type": "member.withdrawn", "member_id": member_id, "issued_at": issued_at}


async def publish(deployment, produce, *events):
    """Returns when the service has been through the events."""
    last = deployment.member()
    doc = last.create()
    image = ok(last.upload_url(doc, 1))
    await produce(deployment.env["MEMBER_EVENTS_TOPIC"], [*events, withdrawal(last.id)])
    later = deployment.member(last.id, iat=int(time.time()) + 1)
    await eventually(lambda: later.status(image) == "DELETING")


async def test_withdrawal_erases_and_refuses_earlier_tokens(deployment, produce, member, doc):
    images = [member.thumbnail(doc), member.image(doc, purpose="DOC_CONTENT"), member.upload(doc)]
    deployment.sql(
        """INSERT INTO documents (doc_id, owner_id, title)
           SELECT gen_random_uuid(), %s, '' FROM generate_series(1, 450)""",
        member.id,
    )
    bystander = deployment.member()
    kept = bystander.thumbnail(bystander.create())
    at = time.time()
    await publish(deployment, produce, withdrawal(member.id, at))

    later = deployment.member(member.id, iat=int(at) + 1)
    await eventually(lambda: later.documents() == [])
    assert [later.status(image) for image in images] == ["DELETING"] * 3
    assert bystander.status(kept) == "ACTIVE"

    new_doc = later.create()
    for issued_at in (None, -5, int(at) - 100, int(at)):
        earlier = deployment.member(member.id, iat=issued_at)
        assert refusal(earlier.call("GET", "/api/document")) == REFUSED
        assert refusal(earlier.call("POST", "/api/document", {"title": "x"})) == REFUSED
        assert refusal(earlier.upload_url(new_doc, 9)) == REFUSED
        assert refusal(earlier.on_document("DELETE", new_doc)) == REFUSED
    assert later.listed(new_doc)["thumbnailStatus"] == "EMPTY"


async def test_many_images_are_erased_in_bounded_transactions(deployment, produce, member, doc):
    deployment.fill(doc, STEP_IMAGES + 1, "DOC_THUMBNAIL", "PENDING")
    await publish(deployment, produce, withdrawal(member.id))
    await eventually(lambda: deployment.steps(doc) == [STEP_IMAGES, 1])
    assert not deployment.sql("SELECT 1 FROM documents WHERE doc_id = %s", doc)


async def test_replay_does_not_harm_a_member_who_came_back(deployment, produce, member):
    at = time.time()
    await publish(deployment, produce, withdrawal(member.id, at))
    back = deployment.member(member.id, iat=int(at) + 1)
    image = back.thumbnail(back.create())
    await publish(deployment, produce, withdrawal(member.id, at))
    await publish(deployment, produce, withdrawal(member.id, at - 500))
    assert back.status(image) == "ACTIVE"
    assert refusal(member.call("GET", "/api/document")) == REFUSED


async def test_document_that_commits_after_the_erasure_is_erased_too(deployment, produce, member):
    await publish(deployment, produce, withdrawal(member.id))
    deployment.sql(
        """INSERT INTO documents (doc_id, owner_id, title, created_at)
           VALUES (gen_random_uuid(), %s, '', now() - interval '1 minute')""",
        member.id,
    )
    make_due = "UPDATE withdrawals SET erase_at = erase_at - interval '30 s' WHERE member_id = %s"
    deployment.sql(make_due, member.id)
    later = deployment.member(member.id, iat=int(time.time()) + 1)
    await eventually(lambda: later.documents() == [])


async def test_bad_event_is_dead_lettered_and_leaving_a_room_changes_nothing(
    deployment, produce, consumed, member, doc
):
    left = {"type": "room.left", "room_no": 7, "member_id": member.id}
    await publish(deployment, produce, b"not an event", left, None)

    async def dead_lettered():
        letters = await consumed(deployment.env["DEAD_LETTER_TOPIC"])
        return b"not an event" in [letter.value for letter in letters]

    await eventually(dead_lettered)
    assert member.listed(doc)
