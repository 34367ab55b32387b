"""The newest thumbnail wins, and the ones that lost leave S3."""

import uuid

from examples.application import Application
from examples.demo.script import Failed, check, heading, step, until
from examples.documents import Documents, Rejected, picture


async def play(app: Application) -> None:
    heading("Thumbnails: browser > S3, thumbnail > Kafka > outbox-worker > S3")
    documents = Documents(app, str(uuid.uuid4()))
    red, grey, blue = picture("red"), picture("grey"), picture("blue")

    step("A document is saved, and a red thumbnail is uploaded and confirmed")
    doc = await documents.create("Trip plan")
    request = await documents.save(doc)
    first = await documents.upload(doc, red)
    await documents.confirm(doc, request, first, red)
    check(await documents.listed_thumbnail() == red, "the document list shows red")
    check(first["objectKey"] in documents.stored_keys(), "its object is in S3")

    step("A slow tab saves and uploads grey, but a newer save confirms blue first")
    slow_request = await documents.save(doc)
    slow = await documents.upload(doc, grey)
    request = await documents.save(doc)
    newest = await documents.upload(doc, blue)
    await documents.confirm(doc, request, newest, blue)
    try:
        await documents.confirm(doc, slow_request, slow, grey)
    except Rejected as refusal:
        stale = (refusal.status, refusal.code) == (409, "STALE_THUMBNAIL_REQUEST")
        check(stale, "the slow tab is refused: 409 STALE_THUMBNAIL_REQUEST")
    else:
        raise Failed("the older upload was accepted")
    check(await documents.listed_thumbnail() == blue, "the document list shows blue")

    step("The outbox-worker deletes what was replaced")
    await until("the red object to go", lambda: first["objectKey"] not in documents.stored_keys())
    check(newest["objectKey"] in documents.stored_keys(), "red is gone from S3, and blue is there")
    await documents.call("DELETE", f"/document/{doc}")
