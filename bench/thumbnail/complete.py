"""Files of random pixels are uploaded, and `complete` is called on one at a time. It reads the
file from SeaweedFS, checks it, and writes it to its own key. The larger JPEG and WebP have too many
pixels to be decoded, so only their structure is checked.
"""

from functools import partial

from bench.harness import Bench, Figures, Incomplete, Table
from bench.thumbnail.client import request
from bench.thumbnail.deployment import Deployment, put_all, token, upload_url
from bench.thumbnail.pictures import noise


async def measure(bench: Bench) -> Table:
    bearer = token(0)

    async def complete(kind: str, data: bytes, calls: int) -> Figures:
        asked = upload_url(bearer, 0, len(data), f"image/{kind.lower()}", "DOC_CONTENT")
        uploads, _ = await deployment.call([asked] * calls)
        await put_all(uploads, data)
        requests = [
            request(bearer, "POST", f"/api/images/{one['imageId']}/complete") for one in uploads
        ]
        images, cpu = await deployment.call(requests, connections=1)
        if any(image["status"] != "ACTIVE" for image in images):
            raise Incomplete("an image is not ACTIVE")
        return {
            "ms per call": cpu.wall_seconds / calls * 1000,
            "service CPU ms per call": cpu.seconds["service"] / calls * 1000,
        }

    with bench.sandbox() as box:
        deployment = Deployment(box)
        deployment.start_outbox_worker()
        deployment.add_documents(1, "0")
        await complete("PNG", noise("PNG", 10_000), 5)  # First connections are not measured.
        return await bench.alternate(
            {
                f"{kind}, {mib:g} MiB": partial(
                    complete, kind, noise(kind, int(mib * 2**20)), calls
                )
                for kind in ("JPEG", "PNG", "WebP")
                for mib, calls in bench.size([(0.5, 25), (5, 6)], [(0.5, 5), (5, 2)])
            }
        )
