// The browser's half of the thumbnail flow.

import { backend } from "./page.js";

export class Thumbnails {
  constructor(url) {
    this.url = url;
    // Each browser is its own member, because the documents' content is kept in the browser.
    this.member = localStorage.member ??= crypto.randomUUID();
  }

  async call(method, path, body) {
    const token = await backend(`/editor/${this.member}/token`);
    const response = await fetch(`${this.url}/api${path}`, {
      method,
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
    });
    const answer = await response.json();
    if (!response.ok) throw new Error(`${answer.error}: ${answer.message}`);
    return answer;
  }

  /** Save a document, and return the bytes uploaded: none if its picture has not changed. */
  async save(docId, title, canvas) {
    const picture = await new Promise((resolve) => canvas.toBlob(resolve, "image/webp"));
    const digest = await crypto.subtle.digest("SHA-256", await picture.arrayBuffer());
    const signature = btoa(String.fromCharCode(...new Uint8Array(digest)));

    const { thumbnail } = await this.call("PUT", `/document/${docId}/save/${crypto.randomUUID()}`, { title });
    if (thumbnail.signature === signature) return 0;

    // A browser that cannot write WebP gives PNG, so the type is the blob's own.
    const { imageId, uploadUrl, method } = await this.call("POST", "/images/upload-url", {
      docId,
      contentType: picture.type,
      size: picture.size,
      purpose: "DOC_THUMBNAIL",
    });
    const upload = await fetch(uploadUrl, { method, body: picture });
    if (!upload.ok) throw new Error(`S3 answered ${upload.status}`);
    await this.call("POST", `/images/${imageId}/complete`);
    const { requestToken } = thumbnail;
    await this.call("PUT", `/document/${docId}/thumbnail`, { imageId, requestToken, signature });
    return picture.size;
  }
}
