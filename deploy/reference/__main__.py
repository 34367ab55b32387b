"""`python -m deploy.reference` rewrites the generated pages."""

from deploy.reference import pages

for path, text in pages().items():
    path.write_text(text, encoding="utf-8")
    print(f"wrote docs/{path.name}")
