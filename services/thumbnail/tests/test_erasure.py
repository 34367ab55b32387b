"""A document of any size is deleted at once, and its images follow in bounded steps."""

from aftercommit_thumbnail.retirement import STEP_IMAGES
from devstack.waiting import wait_until

from .deployment import Deployment, ok, refusal


def test_images_are_out_of_use_at_once_and_another_replica_finishes_their_erasure(sandbox):
    deployment = Deployment(sandbox).start(SWEEP_SECONDS=3600)
    member = deployment.member()
    doc = member.create()
    kept = member.thumbnail(member.create())
    deployment.fill(doc, 2 * STEP_IMAGES + 1)

    assert ok(member.on_document("DELETE", doc)) == {"docId": doc}
    assert refusal(member.on_document("DELETE", doc)) == (404, "DOCUMENT_NOT_FOUND")
    assert deployment.steps(doc) == [STEP_IMAGES]
    [(left,)] = deployment.sql(
        "SELECT id FROM images WHERE status = 'ACTIVE' AND purpose = 'DOC_CONTENT' LIMIT 1"
    )
    shown = ok(member.call("GET", f"/api/images/{left}"))
    assert shown["status"] == "DELETING"
    assert (shown["imageUrl"], shown["originalFileName"]) == (None, None)
    assert refusal(member.complete(shown)) == (404, "IMAGE_NOT_FOUND")

    deployment.service.kill()
    deployment.start()
    wait_until(lambda: not deployment.sql("SELECT 1 FROM erasures"))
    assert deployment.steps(doc) == [STEP_IMAGES, STEP_IMAGES, 1]
    live = deployment.sql("SELECT id::text FROM images WHERE status = 'ACTIVE'")
    assert live == [(kept["imageId"],)]
