"""Aims the bare firebase-admin SDK at the stand-in. The SDK has no setting for that."""

import uuid
from pathlib import Path

import firebase_admin
from firebase_admin import credentials, messaging


def connect(credentials_file: Path | str, url: str) -> firebase_admin.App:
    """Return an app to pass as `app=` to the functions of `firebase_admin.messaging`."""
    certificate = credentials.Certificate(credentials_file)
    # google-auth can look up a regional access boundary at Google, beside any request.
    certificate.get_credential()._is_regional_access_boundary_lookup_required = lambda: False
    app = firebase_admin.initialize_app(certificate, name=uuid.uuid4().hex)
    service = messaging._get_messaging_service(app)
    project = f"{url}/v1/projects/{app.project_id}"
    service._fcm_url = f"{project}/messages:send"
    service._fcm_topic_url = f"{project}/registrations"
    return app
