"""The demo page in Chromium, on the real services."""

import aiohttp
import pytest
from playwright.async_api import expect

from devstack.waiting import eventually
from examples.application import open_application
from examples.documents import Documents
from examples.page.backend import EDITOR_PREFIX
from tests.browser import open_page

MARKUP = "<img src=x onerror=alert(1)> 안녕 & <b>"


@pytest.fixture
async def page(full_stack):
    async with open_page(viewport={"width": 1320, "height": 1000}) as page:
        await page.goto(full_stack.env["DEMO_URL"])
        await expect(page.locator(".messages li")).to_have_count(6)
        await expect(page.locator(".card")).to_have_count(6)
        yield page
        await expect(page.locator("footer.bad")).to_have_count(0, timeout=1000)


async def test_ticks_move_on_one_replica_when_the_user_on_the_other_reads(page):
    ana, ben = await page.locator(".pane").all()
    await expect(page.locator(".link")).to_have_text(["replica 1", "replica 2"])
    await page.get_by_label("Message from Ana").fill(MARKUP)
    await page.keyboard.press("Enter")
    await expect(ben.locator("li").last).to_have_text(MARKUP)
    await expect(ana.locator(".ticks.sent")).to_have_count(2)

    await ben.get_by_role("button", name="Mark 2 as read").click()
    await expect(ana.locator(".ticks.read")).to_have_count(3)
    await expect(page.locator("#chat footer")).to_contain_text("ms from commit to Ana's socket")


async def test_a_withdrawn_member_gets_no_more_and_nobody_gets_their_reminder(page):
    await page.get_by_role("button", name="Start the meeting").click()
    await page.get_by_label("Withdraw Chloe").click()
    await expect(page.locator(".badge")).to_have_text(["DONE", "DONE", "DISMISSED", "DONE"])
    titles = ["Ana should leave", "Ben should leave", "Dinner at seven", "Share your ETA"]
    for name in ("Ana", "Ben"):
        inbox = page.get_by_label(f"{name}'s notif").locator("b")
        await expect(inbox).to_have_count(4)
        assert sorted(await inbox.all_inner_texts()) == titles
    assert "Share your ETA" not in await page.get_by_label("Chloe's notif").inner_text()


async def test_a_drawing_goes_straight_to_s3_and_replaces_its_thumbnail(full_stack, page):
    async def draw_and_save(x):
        await page.locator("canvas").click(position={"x": x, "y": 50})
        async with page.expect_response(lambda r: r.url.endswith("/complete")) as completed:
            await page.get_by_role("button", name="Save").click()
        key = (await (await completed.value).json())["objectKey"]
        await expect(page.locator(f".grid li:first-child img[src*='{key}']")).to_have_js_property(
            "naturalWidth", 960
        )
        return key

    await page.get_by_role("button", name="New document").click()
    await page.get_by_label("Document title").fill(MARKUP)
    first = await draw_and_save(50)
    await expect(page.locator(".card b").first).to_have_text(MARKUP)
    second = await draw_and_save(150)
    await page.get_by_role("button", name="Save").click()
    await expect(page.locator("#editor footer")).to_contain_text("nothing was uploaded")

    async with open_application(full_stack.env) as app:
        stored = Documents(
            app, EDITOR_PREFIX + await page.evaluate("localStorage.member")
        ).stored_keys
        await eventually(lambda: stored() & {first, second} == {second})
        await page.get_by_label(f"Delete {MARKUP}").click()
        await eventually(lambda: second not in stored())


async def test_the_page_fits_a_phone(page):
    await page.set_viewport_size({"width": 375, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") == 375


async def test_the_backend_answers_only_its_own_page(full_stack):
    url = full_stack.env["DEMO_URL"]

    async def status(**headers):
        async with aiohttp.request("POST", f"{url}/api/visits", headers=headers) as reply:
            return reply.status

    assert await status(Origin=url) == 200
    assert await status() == 403
    assert await status(Origin="http://other.invalid") == 403
    assert await status(Origin="http://other.invalid", Host="other.invalid") == 403
