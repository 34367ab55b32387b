"""A meeting's pushes arrive when due, except to and about the member who withdrew."""

import time

from examples.application import Application
from examples.demo.script import check, heading, step, until
from examples.meeting import Meeting, Member


def got(app: Application, member: Member) -> list[str]:
    """The ids of the pushes on a member's phone."""
    return [push["data"]["aftercommit_id"] for push in app.phones.inbox(member.phone)]


async def play(app: Application) -> None:
    heading("The meeting: Kafka > scheduler > FCM (a local stand-in)")
    meeting = Meeting()
    ana, ben, chloe = meeting.members
    earlier_sends = app.phones.count()

    step("Ana, Ben and Chloe register their phones and join")
    await app.command(*meeting.joins())
    welcome = meeting.welcome(time.time())
    await app.command(meeting.schedule(welcome))
    await until("the welcome push", lambda: welcome.id in app.results)
    check(all(got(app, m) == [welcome.id] for m in meeting.members), "all three get the welcome")

    step("A departure reminder about each of them is scheduled, and an ETA notice")
    plan = meeting.plan(time.time() + 3, seconds_apart=0.5)
    await app.command(*map(meeting.schedule, plan))
    step("Ben withdraws")
    await app.withdraw(ben.id)
    await until("the results", lambda: all(push.id in app.results for push in plan))

    sent_at = {
        send["message"].get("data", {}).get("aftercommit_id"): send["at"]
        for send in app.phones.sends(after=earlier_sends)
    }
    for push in plan:
        status = app.results[push.id]["status"]
        if push.about is ben:
            never_sent = status == "DISMISSED" and push.id not in sent_at
            check(never_sent, f'"{push.title}" is DISMISSED, and was never sent')
        else:
            late = sent_at.get(push.id, float("nan")) - push.due
            text = f'"{push.title}" is DONE, {late * 1000:.0f} ms after it was due'
            check(status == "DONE" and late >= 0, text)

    kept = sorted([welcome.id, *(push.id for push in plan if push.about is not ben)])
    for member in (ana, chloe):
        check(sorted(got(app, member)) == kept, f"{member.name}'s phone got those three, once each")
    check(got(app, ben) == [welcome.id], "Ben's phone got nothing more")
    await app.command({"type": "group.close", "group_id": meeting.id})
