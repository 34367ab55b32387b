from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from devstack.waiting import wait_until

from .deployment import ok, refusal
from .pictures import HTML, png

STALE = (409, "STALE_THUMBNAIL_REQUEST")


def test_thumbnail_goes_from_empty_to_ready(member, doc):
    assert member.listed(doc)["thumbnailStatus"] == "EMPTY"
    saved = ok(member.on_document("PUT", doc, "/save/7", {"title": "Renamed"}))
    assert saved["thumbnail"] == {"requestToken": 1, "signature": None, "status": "PENDING"}
    image = member.image(doc, png(1))
    assert image["objectKey"] == f"users/{member.id}/docs/{doc}/thumbnails/{image['imageId']}.png"
    assert member.listed(doc)["thumbnailUrl"] is None

    confirmed = ok(member.confirm(doc, image, 1, "first"))
    assert (confirmed["status"], confirmed["signature"]) == ("READY", "first")
    assert member.fetch(confirmed["thumbnailUrl"]) == png(1)
    listed = member.listed(doc)
    assert member.fetch(listed.pop("thumbnailUrl")) == png(1)
    assert listed == {
        "docId": doc,
        "title": "Renamed",
        "updatedAt": saved["updatedAt"],
        "thumbnailStatus": "READY",
    }


def test_save_returns_the_current_signature_and_needs_no_further_call(member, doc):
    member.thumbnail(doc, signature="first")
    saved = ok(member.on_document("PUT", doc, "/save/1"))
    assert saved["thumbnail"] == {"requestToken": 2, "signature": "first", "status": "READY"}


def test_last_good_image_is_served_while_pending_and_after_a_failure(member, doc):
    member.thumbnail(doc, png(1))
    member.save(doc)
    upload = member.upload(doc, HTML)
    assert member.listed(doc)["thumbnailStatus"] == "PENDING"
    assert member.fetch(member.listed(doc)["thumbnailUrl"]) == png(1)
    assert member.complete(upload).status_code == 400
    assert member.listed(doc)["thumbnailStatus"] == "FAILED"
    assert member.fetch(member.listed(doc)["thumbnailUrl"]) == png(1)


def test_slow_older_upload_is_refused_and_removed(member, doc):
    old_token = member.save(doc)
    slow = member.upload(doc, png(1))
    member.thumbnail(doc, png(2))
    ok(member.complete(slow))
    assert refusal(member.confirm(doc, slow, old_token)) == STALE
    assert member.fetch(member.listed(doc)["thumbnailUrl"]) == png(2)
    assert member.status(slow) == "DELETING"


def test_only_the_newest_token_confirms(member, doc):
    member.save(doc)
    newest = member.save(doc)
    image = member.image(doc)
    for wrong in (newest - 1, newest + 1, -1, 2**70):
        assert refusal(member.confirm(doc, image, wrong)) == STALE
    ok(member.confirm(doc, image, newest))


def test_repeating_a_confirmation_is_harmless(member, doc):
    image = member.thumbnail(doc, signature="first")
    assert ok(member.confirm(doc, image, 1, "other"))["signature"] == "first"
    member.save(doc)
    assert refusal(member.confirm(doc, image, 1)) == STALE
    assert ok(member.confirm(doc, image, 2, "second"))["signature"] == "second"
    assert member.status(image) == "ACTIVE"


def test_stale_confirmation_retires_nothing_that_is_in_use(member, doc):
    elsewhere = member.image(member.create())
    current, content = member.image(doc), member.image(doc, purpose="DOC_CONTENT")
    ok(member.confirm(doc, current, member.save(doc)))
    for image in (current, content, elsewhere):
        assert refusal(member.confirm(doc, image, 0)) == STALE
        assert member.status(image) == "ACTIVE"
    assert refusal(member.confirm(doc, {"imageId": "none"}, 0)) == STALE


def test_one_token_confirms_one_image(member, doc):
    member.thumbnail(doc, png(1))
    assert refusal(member.confirm(doc, member.image(doc, png(2)), 1)) == STALE
    assert member.fetch(member.listed(doc)["thumbnailUrl"]) == png(1)


def test_image_must_be_an_active_thumbnail_of_this_document(deployment, member, doc):
    request_token = member.save(doc)
    other = deployment.member()
    for image, expected in [
        (member.upload(doc), (409, "IMAGE_UPLOAD_NOT_COMPLETED")),
        (member.image(doc, purpose="DOC_CONTENT"), (400, "INVALID_THUMBNAIL_PURPOSE")),
        (member.image(member.create()), (404, "IMAGE_NOT_FOUND")),
        (other.image(other.create()), (404, "IMAGE_NOT_FOUND")),
        ({"imageId": str(uuid4())}, (404, "IMAGE_NOT_FOUND")),
        ({"imageId": 12}, (404, "IMAGE_NOT_FOUND")),
    ]:
        assert refusal(member.confirm(doc, image, request_token)) == expected
    assert member.listed(doc)["thumbnailUrl"] is None


def test_replaced_image_does_not_come_back_to_life(member, doc):
    old = member.thumbnail(doc, png(1))
    member.thumbnail(doc, png(2))
    member.put(old, png(1)).raise_for_status()
    assert refusal(member.complete(old)) == (404, "IMAGE_NOT_FOUND")
    assert refusal(member.confirm(doc, old, member.save(doc))) == (404, "IMAGE_NOT_FOUND")
    got = ok(member.call("GET", f"/api/images/{old['imageId']}"))
    assert (got["status"], got["imageUrl"]) == ("DELETING", None)


def test_racing_saves_get_distinct_tokens(member, doc):
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(member.save, [doc] * 40)) == list(range(1, 41))


def test_one_of_several_racing_confirmations_wins(member, doc):
    request_token = member.save(doc)
    images = [member.image(doc, png(seed)) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda image: member.confirm(doc, image, request_token), images))
    statuses = [reply.status_code for reply in replies]
    assert sorted(statuses) == [200] + [409] * 5
    assert member.fetch(member.listed(doc)["thumbnailUrl"]) == png(statuses.index(200))


def test_newest_accepted_image_wins_among_racing_editors(member, doc):
    def edit(seed):
        image = member.image(doc, png(seed))
        request_token = member.save(doc)
        reply = member.confirm(doc, image, request_token)
        assert reply.status_code == 200 or refusal(reply) == STALE
        return reply.status_code == 200, request_token, seed, image

    with ThreadPoolExecutor(6) as pool:
        *earlier, (_, request_token, seed, _) = sorted(pool.map(edit, range(18)))
    assert request_token == 18
    assert member.fetch(member.listed(doc)["thumbnailUrl"]) == png(seed)
    assert all(member.status(image) == "DELETING" for won, _, _, image in earlier if won)


def test_abandoned_upload_fails_the_thumbnail(deployment, member, doc):
    for make in (member.upload, member.image):
        member.save(doc)
        upload = make(doc)
        deployment.abandon(upload)
        member.await_status(upload, "DELETING")
        assert member.listed(doc)["thumbnailStatus"] == "FAILED"


def test_failure_under_an_older_token_leaves_the_status_alone(deployment, member, doc):
    member.save(doc)
    rejected, abandoned = member.upload(doc, HTML), member.upload(doc)
    member.save(doc)
    assert member.complete(rejected).status_code == 400
    deployment.abandon(abandoned)
    member.await_status(abandoned, "DELETING")
    assert member.listed(doc)["thumbnailStatus"] == "PENDING"


def test_failure_under_a_confirmed_token_leaves_the_thumbnail_ready(member, doc):
    member.thumbnail(doc)
    assert member.complete(member.upload(doc, HTML)).status_code == 400
    assert member.listed(doc)["thumbnailStatus"] == "READY"


def test_sweeper_takes_superseded_thumbnails_and_nothing_that_can_still_be_used(
    deployment, member, doc
):
    current, content = member.thumbnail(doc), member.image(doc, purpose="DOC_CONTENT")
    member.save(doc)
    superseded = member.image(doc)
    member.save(doc)
    newest = member.image(doc)
    deployment.sql(
        "UPDATE images SET sweep_at = sweep_at - interval '61 s' WHERE owner_id = %s", member.id
    )
    wait_until(lambda: member.status(superseded) == "DELETING")
    assert [member.status(image) for image in (current, content, newest)] == ["ACTIVE"] * 3
    assert member.listed(doc)["thumbnailStatus"] == "PENDING"
