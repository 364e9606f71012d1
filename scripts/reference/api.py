"""The calls, fields and enum values of the .proto files, each with the comment above it."""

import re
from collections.abc import Iterator

from scripts.reference.markdown import ROOT, source_link, table

_CONTRACTS = {"recommendation": "What a storefront calls", "model": "What a gRPC model implements"}
_COMMENT = r"((?:^ *//[^\n]*\n)*)"
_DEFINITION = re.compile(_COMMENT + r"^(service|message|enum) (\w+) \{\n(.*?)^\}", re.M | re.S)
_MEMBER = re.compile(_COMMENT + r"^ +(\w[^\n]*?)(?: = \d+)?;", re.M)


def page() -> Iterator[str]:
    yield "# API"
    yield "The [storefront guide](../storefront.md) has examples, and the same calls over HTTP."
    for name, heading in _CONTRACTS.items():
        file = ROOT / f"protos/understudy/v1/{name}.proto"
        yield f"## {heading}"
        yield f"From {source_link(file)}."
        for comment, kind, title, body in _DEFINITION.findall(file.read_text(encoding="utf-8")):
            yield f"### {title}"
            if comment:
                yield _text(comment)
            yield _members(kind, body)


def _members(kind: str, body: str) -> str:
    members = [(declared, _text(comment)) for comment, declared in _MEMBER.findall(body)]
    if kind == "message":
        fields = [(declared.rpartition(" "), text) for declared, text in members]
        rows = ((f"`{name}`", type_, text) for (type_, _, name), text in fields)
        return table(("Field", "Type", "Meaning"), rows)
    header = ("Call" if kind == "service" else "Value", "Meaning")
    return table(header, ((f"`{name.removeprefix('rpc ')}`", text) for name, text in members))


def _text(comment: str) -> str:
    return " ".join(line.strip().removeprefix("//").strip() for line in comment.splitlines())
