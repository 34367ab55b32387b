"""What every service promises about bad input."""

from collections.abc import Iterator

from chaos.history import Ending, History

REFUSAL_SECONDS = 20


def good_records_are_not_dead_lettered(history: History) -> Iterator[str]:
    for letter in history.letters:
        if letter.service not in history.bad_records.get(letter.key, ()):
            yield f"{letter.service} dead-lettered key {letter.key!r}: {letter.cause}"


def bad_records_are_dead_lettered(history: History, ending: Ending) -> Iterator[str]:
    explained = {(letter.service, letter.key) for letter in history.letters if letter.cause}
    for key, services in history.bad_records.items():
        for service in services:
            if (service, key) not in explained:
                yield f"{service} has not dead-lettered {key} with a cause"


def excess_is_refused_quickly(history: History) -> Iterator[str]:
    for excess in history.excesses:
        if excess.answer != excess.expected:
            yield f"{excess.what} got {excess.answer}, not {excess.expected}"
        elif excess.seconds > REFUSAL_SECONDS:
            yield f"{excess.what} was refused only after {excess.seconds:.0f} s"
