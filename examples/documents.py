"""One member's calls to the thumbnail service, in the order in which a browser makes them."""

import hashlib
import io
import uuid

import botocore.session
from PIL import Image
from yarl import URL

from examples.application import Application, Json


class Rejected(Exception):
    def __init__(self, status: int, code: str) -> None:
        self.status, self.code = status, code
        super().__init__(f"the thumbnail service answered {status} {code}")


def picture(colour: str) -> bytes:
    png = io.BytesIO()
    Image.new("RGB", (320, 200), colour).save(png, "PNG")
    return png.getvalue()


class Documents:
    def __init__(self, app: Application, member: str) -> None:
        self._app = app
        self._member = member
        self._headers = {"Authorization": f"Bearer {app.token(member)}"}
        self._s3 = botocore.session.Session().create_client(
            "s3",
            endpoint_url=app.env["S3_ENDPOINT"],
            aws_access_key_id=app.env["S3_ACCESS_KEY"],
            aws_secret_access_key=app.env["S3_SECRET_KEY"],
            region_name="us-east-1",
        )

    async def call(self, method: str, path: str, body: Json | None = None) -> Json:
        url = f"{self._app.env['THUMBNAIL_URL']}/api{path}"
        async with self._app.http.request(method, url, json=body, headers=self._headers) as reply:
            answer: Json = await reply.json()
            if reply.status != 200:
                raise Rejected(reply.status, answer["error"])
            return answer

    async def create(self, title: str) -> str:
        return str((await self.call("POST", "/document", {"title": title}))["docId"])

    async def save(self, doc: str) -> int:
        """Return the request token, which only the next save outranks."""
        saved = await self.call("PUT", f"/document/{doc}/save/{uuid.uuid4()}", {})
        return int(saved["thumbnail"]["requestToken"])

    async def upload(self, doc: str, png: bytes, purpose: str = "DOC_THUMBNAIL") -> Json:
        """Put the image straight into S3, and have the service check it."""
        wanted = {"docId": doc, "contentType": "image/png", "size": len(png), "purpose": purpose}
        slot = await self.call("POST", "/images/upload-url", wanted)
        url, headers = URL(slot["uploadUrl"], encoded=True), {"Content-Type": "image/png"}
        async with self._app.http.put(url, data=png, headers=headers) as reply:
            reply.raise_for_status()
        return await self.call("POST", f"/images/{slot['imageId']}/complete")

    async def confirm(self, doc: str, request_token: int, image: Json, png: bytes) -> Json:
        body = {
            "imageId": image["imageId"],
            "requestToken": request_token,
            "signature": hashlib.sha256(png).hexdigest(),
        }
        return await self.call("PUT", f"/document/{doc}/thumbnail", body)

    async def listed_thumbnail(self) -> bytes:
        """What a browser would show for the newest document."""
        newest = (await self.call("GET", "/document"))["items"][0]
        url = URL(newest["thumbnailUrl"], encoded=True)
        async with self._app.http.get(url, raise_for_status=True) as reply:
            return await reply.read()

    def stored_keys(self) -> set[str]:
        """The member's objects, by S3's own account."""
        listing = self._s3.list_objects_v2(
            Bucket=self._app.env["S3_BUCKET"], Prefix=f"users/{self._member}/"
        )
        return {entry["Key"] for entry in listing.get("Contents", [])}
