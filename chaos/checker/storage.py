"""The promises of thumbnail and outbox-worker."""

from collections.abc import Iterator

from chaos.checker.times import clock
from chaos.history import Ending, History

# Besides 200 and 503. A call that an outage delays may find its upload abandoned, or overtaken
# by an earlier try of itself.
_REFUSALS = {
    "upload": {403},
    "complete": {404},
    "complete-huge": {400, 404},
    "confirm": {404, 409},
    "confirm-stale": {409},
    "delete": {404},
}


def the_api_answers_as_documented(history: History) -> Iterator[str]:
    for answer, count in history.api_answers.items():
        operation, status = answer.split()
        allowed = {503, *_REFUSALS.get(operation, ())}
        if int(status) not in allowed and (status != "200" or operation == "confirm-stale"):
            yield f"{operation} was answered {status}, {count} times"


def current_thumbnails_are_served(history: History) -> Iterator[str]:
    for key in history.vanished:
        yield f"{key} was not found while it was current"


def documents_show_their_thumbnail(history: History, ending: Ending) -> Iterator[str]:
    for name, document in history.documents.items():
        if document.deleted:
            if name in ending.listed:
                yield f"document {name} was deleted, and is still listed"
        elif name not in ending.listed:
            yield f"document {name} is not listed"
        elif ending.listed[name] != document.thumbnail:
            yield f"document {name} shows {ending.listed[name]}, not {document.thumbnail}"


def nothing_live_is_deleted(history: History, ending: Ending) -> Iterator[str]:
    for key in sorted(_live_objects(history) - ending.objects):
        yield f"object {key} is gone"
    for block in sorted(history.kept_blocks - ending.blocks):
        yield f"block {block} is gone"


def nothing_retired_remains(history: History, ending: Ending) -> Iterator[str]:
    for key in sorted(ending.objects - _live_objects(history)):
        yield f"object {key} remains"
    for block in sorted(ending.blocks - history.kept_blocks):
        yield f"block {block} remains"


def every_delete_is_answered(history: History, ending: Ending) -> Iterator[str]:
    for request in history.delete_requests:
        if request not in history.delete_results:
            yield f"request {request} has no answer"


def delete_answers_are_true(history: History) -> Iterator[str]:
    for request, owed in history.delete_requests.items():
        for result in history.delete_results.get(request, ()):
            if result.status != owed:
                yield f"{request} was {result.status} at {clock(result.at)}: {result.reason}"


def _live_objects(history: History) -> set[str]:
    live = set(history.kept_objects)
    for document in history.documents.values():
        if not document.deleted:
            live.update(filter(None, [document.thumbnail, *document.images]))
    return live
