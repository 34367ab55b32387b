import secrets

import pytest

from .deployment import ok, refusal
from .pictures import png

INVALID, NO_DOCUMENT = (400, "INVALID_REQUEST"), (404, "DOCUMENT_NOT_FOUND")


@pytest.fixture
def backend(deployment):
    return deployment.member(scope="read backend")


def test_backend_creates_for_a_member_under_its_own_id(backend, member):
    number = secrets.randbits(40)
    assert backend.create(ownerId=member.id, docId=number) == number
    assert backend.create(ownerId=member.id, docId=2**70 + number) == str(2**70 + number)
    assert [item["docId"] for item in member.documents()] == [str(2**70 + number), number]
    assert backend.documents() == []
    ok(member.upload_url(number, 9))
    ok(member.upload_url(str(number), 9))


def test_creating_an_id_again_changes_nothing_and_takes_nothing_over(backend, member, doc):
    member.thumbnail(doc)
    before = member.documents()
    assert backend.create("Other", ownerId=member.id, docId=doc) == doc
    taken = backend.call("POST", "/api/document", {"title": "Mine", "docId": doc})
    assert refusal(taken) == (409, "DOCUMENT_EXISTS")
    assert member.documents() == before


@pytest.mark.parametrize("scope", [None, "backends", ["not backend"], 7])
def test_other_tokens_choose_neither_owner_nor_id(deployment, scope):
    member = deployment.member(scope=scope)
    for fields in ({"ownerId": "someone"}, {"docId": "chosen"}):
        assert refusal(member.call("POST", "/api/document", {"title": "", **fields})) == INVALID


@pytest.mark.parametrize(
    "text", ["a/../b", "../", "auth0|7 ?#&+%2F", "한글😀", "back\\slash\n\t", ".staging", "é" * 240]
)
def test_ids_stay_text_in_paths_and_keys(deployment, backend, text):
    member = deployment.member(text)
    doc = backend.create(text, ownerId=text, docId=text)
    image = member.thumbnail(doc, png(1))
    root, owner, docs, _, folder, _ = image["objectKey"].split("/")
    assert (root, docs, folder) == ("users", "docs", "thumbnails")
    assert deployment.keys(f"users/{owner}/") == {image["objectKey"]}
    (listed,) = member.documents()
    assert (listed["docId"], listed["title"]) == (text, text)
    assert member.fetch(listed["thumbnailUrl"]) == png(1)


def test_another_members_document_looks_like_a_missing_one(deployment, member, doc):
    image, other = member.thumbnail(doc), deployment.member()
    before = member.documents()
    for doc_id in (doc, "missing"):
        assert refusal(other.on_document("PUT", doc_id, "/save/1")) == NO_DOCUMENT
        assert refusal(other.upload_url(doc_id, 9)) == NO_DOCUMENT
        assert refusal(other.confirm(doc_id, image, 1)) == NO_DOCUMENT
        assert refusal(other.on_document("DELETE", doc_id)) == NO_DOCUMENT
    assert (other.documents(), member.documents()) == ([], before)


def test_deleting_a_document_retires_all_of_its_images(backend, member, doc):
    images = [member.thumbnail(doc), member.image(doc, purpose="DOC_CONTENT"), member.upload(doc)]
    assert ok(member.on_document("DELETE", doc)) == {"docId": doc}
    assert member.documents() == []
    assert [member.status(image) for image in images] == ["DELETING"] * 3
    assert refusal(member.on_document("DELETE", doc)) == NO_DOCUMENT

    backend.create(ownerId=member.id, docId=doc)
    assert member.listed(doc)["thumbnailStatus"] == "EMPTY"
    assert refusal(member.confirm(doc, images[0], member.save(doc))) == (404, "IMAGE_NOT_FOUND")


@pytest.mark.parametrize("limit", [1, 3, 4, 12])
def test_pages_hold_each_document_once_even_when_times_are_equal(deployment, member, limit):
    docs = [member.create() for _ in range(12)]
    deployment.sql("UPDATE documents SET updated_at = now() WHERE owner_id = %s", member.id)
    member.save(docs[0])
    pages, cursor = [], ""
    while cursor is not None:
        page = ok(member.call("GET", "/api/document", params={"limit": limit, "cursor": cursor}))
        pages.append([item["docId"] for item in page["items"]])
        cursor = page["nextCursor"]
    assert len(pages) == 12 // limit
    assert [doc for page in pages for doc in page] == [docs[0], *docs[:0:-1]]


def test_page_has_fifty_items_unless_asked_and_two_hundred_at_most(deployment, member):
    deployment.sql(
        """INSERT INTO documents (doc_id, owner_id, title)
           SELECT gen_random_uuid(), %s, '' FROM generate_series(1, 201)""",
        member.id,
    )
    assert len(member.documents(limit="", cursor="")) == 50
    assert len(member.documents(limit=10**30)) == 200


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=ten", "cursor=abc", "cursor=%ff", "cursor=" + "f" * 24]
)
def test_bad_paging_is_refused(member, query):
    assert refusal(member.call("GET", f"/api/document?{query}")) == INVALID
