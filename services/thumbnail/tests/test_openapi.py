"""Schemathesis calls the running service with what the OpenAPI document allows and forbids."""

import subprocess
import sys
from pathlib import Path

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
    "ignored_auth",
]


def test_no_reply_is_a_5xx_or_departs_from_the_document(deployment, tmp_path):
    member = deployment.member(scope="backend")
    doc = member.create()
    image = member.thumbnail(doc)
    # Real ids among the generated ones take the calls past their 404s.
    (tmp_path / "schemathesis.toml").write_text(f"""
        [dictionaries.documents]
        values = ["{doc}"]
        [dictionaries.images]
        values = ["{image["imageId"]}", "{member.upload(doc, purpose="DOC_CONTENT")["imageId"]}"]
        [dictionaries.types]
        values = ["image/png", "IMAGE/JPG"]
        [parameters]
        "path.imageId" = {{ dictionary = "images", probability = 0.5 }}
        "body.imageId" = {{ dictionary = "images", probability = 0.5 }}
        "body.docId" = {{ dictionary = "documents", probability = 0.5 }}
        "body.contentType" = {{ dictionary = "types", probability = 0.7 }}
        [[operations]]
        include-method = "PUT"
        parameters = {{ "path.docId" = {{ dictionary = "documents", probability = 0.5 }} }}
    """)
    run = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("run", f"{deployment.url}/openapi.json", "--seed=1", "--max-examples=40"),
            f"--checks={','.join(CHECKS)}",
            f"--header=Authorization: {member.headers['Authorization']}",
            *("--generation-database=none", "--no-color"),
            *("--suppress-health-check=too_slow", "--request-timeout=60"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    assert "Tested: 9" in run.stdout
