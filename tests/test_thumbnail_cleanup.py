"""What thumbnail retires, the real outbox-worker removes from the bucket."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import pytest

from devstack.waiting import wait_until
from services.thumbnail.tests.deployment import Deployment, ok, refusal, staging_key
from services.thumbnail.tests.pictures import HTML, SVG, png


@pytest.fixture(scope="module")
def deployment(module_sandbox):
    return Deployment(module_sandbox).start().with_worker()


@pytest.fixture
def member(deployment):
    return deployment.member()


def await_gone(deployment, *keys):
    wait_until(lambda: not deployment.keys() & set(keys))


def await_rest(deployment):
    wait_until(lambda: not deployment.sql("SELECT 1 FROM deletions"))


def reconcile(deployment, options=""):
    done = deployment.command(f"reconcile {options}")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    return done.returncode, {line["key"]: line["finding"] for line in lines}


def test_html_and_svg_declared_as_images_are_removed(deployment, member):
    for data in (HTML, SVG):
        upload = member.upload(member.create(), data)
        assert refusal(member.complete(upload)) == (400, "INVALID_IMAGE_CONTENT_TYPE")
        member.await_status(upload, "DELETED")
        await_gone(deployment, staging_key(upload), upload["objectKey"])


def test_url_used_again_after_complete_and_after_deletion_leaves_nothing(deployment, member):
    doc = member.create()
    image = member.thumbnail(doc, png(1))
    await_gone(deployment, staging_key(image))
    member.put(image, png(2)).raise_for_status()
    await_gone(deployment, staging_key(image))
    assert member.fetch(image["thumbnailUrl"]) == png(1)

    ok(member.on_document("DELETE", doc))
    member.await_status(image, "DELETED")
    member.put(image, png(3)).raise_for_status()
    assert refusal(member.complete(image)) == (404, "IMAGE_NOT_FOUND")
    await_gone(deployment, staging_key(image), image["objectKey"])


def test_upload_that_ends_after_its_image_is_deleted_leaves_nothing(deployment, member):
    upload, data = ok(member.upload_url(member.create(), len(png()))), png()
    go_on = threading.Event()

    def slowly():
        yield data[:100]
        go_on.wait(120)
        yield data[100:]

    with ThreadPoolExecutor(1) as pool, httpx.Client(timeout=120, trust_env=False) as browser:
        length = {"Content-Length": str(len(data))}
        put = pool.submit(browser.put, upload["uploadUrl"], content=slowly(), headers=length)
        deployment.abandon(upload)
        member.await_status(upload, "DELETED")
        go_on.set()
        put.result().raise_for_status()
    await_gone(deployment, staging_key(upload))


def test_write_of_a_crashed_complete_that_lands_after_the_deletion_is_removed(deployment, member):
    doc = member.create()
    upload = member.upload(doc)
    deployment.sql("UPDATE images SET open_promotions = 1 WHERE id = %s", upload["imageId"])
    ok(member.on_document("DELETE", doc))
    member.await_status(upload, "DELETED")
    deployment.put(upload["objectKey"], png())
    deployment.sql(
        "UPDATE images SET sweep_at = sweep_at - interval '2 minutes' WHERE id = %s",
        upload["imageId"],
    )
    await_gone(deployment, upload["objectKey"])


def test_images_under_awkward_ids_are_removed(deployment):
    backend = deployment.member(scope="backend")
    for text in ["a/../b", "auth0|7 ?#&+%2F", "한글😀", "back\\slash\n\t", ".staging", "é" * 240]:
        member = deployment.member(text)
        image = member.thumbnail(backend.create(ownerId=text, docId=text))
        assert deployment.keys() >= {image["objectKey"]}
        ok(member.on_document("DELETE", text))
        member.await_status(image, "DELETED")
        assert not deployment.keys() & {image["objectKey"]}


def test_reconcile_reports_first_and_deletes_only_orphans_on_request(deployment, member):
    doc = member.create()
    kept, pending = member.thumbnail(doc), member.upload(doc)
    lost, changed, retired = (member.image(doc, purpose="DOC_CONTENT") for _ in range(3))
    ok(member.call("DELETE", f"/api/images/{retired['imageId']}"))
    await_rest(deployment)
    assert reconcile(deployment) == (0, {})

    unknown = kept["objectKey"].replace(kept["imageId"], str(uuid4()))
    orphans, foreign = [unknown, retired["objectKey"]], f"users/{member.id}/avatar.png"
    for key in (*orphans, foreign, changed["objectKey"], "elsewhere/file"):
        deployment.put(key, b"bytes")
    deployment.s3.delete_object(Bucket=deployment.bucket.bucket, Key=lost["objectKey"])
    lasting = {foreign: "foreign", lost["objectKey"]: "missing", changed["objectKey"]: "wrong_size"}
    assert reconcile(deployment) == (3, lasting | dict.fromkeys(orphans, "orphan"))
    await_rest(deployment)
    assert deployment.keys() >= set(orphans)

    assert reconcile(deployment, "--delete") == (3, lasting | dict.fromkeys(orphans, "orphan"))
    await_gone(deployment, *orphans)
    spared = {kept["objectKey"], changed["objectKey"], staging_key(pending), foreign}
    assert deployment.keys() >= {*spared, "elsewhere/file"}


def test_versioned_bucket_keeps_no_version_of_a_replaced_image(sandbox):
    deployment = Deployment(sandbox)
    bucket = {"Bucket": deployment.bucket.bucket}
    deployment.s3.put_bucket_versioning(**bucket, VersioningConfiguration={"Status": "Enabled"})
    member = deployment.start().with_worker().member()
    doc = member.create()
    member.thumbnail(doc, png(1))
    current = member.thumbnail(doc, png(2))

    def versions():
        found = deployment.s3.list_object_versions(**bucket)
        return [one["Key"] for one in found.get("Versions", []) + found.get("DeleteMarkers", [])]

    wait_until(lambda: versions() == [current["objectKey"]])
    assert member.fetch(current["thumbnailUrl"]) == png(2)
