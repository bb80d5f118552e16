"""The units of a translation memory. The file names its own encoding."""

from collections.abc import Iterator
from itertools import islice
from xml.etree.ElementTree import Element, ParseError, iterparse

import pyarrow as pa

from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.readers.request import LINE, Request

UNITS_A_TABLE = 1 << 13
XML_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the markup of the original document, and no text of the sentence.
MARKUP = {"bpt", "ept", "ph", "it", "ut"}


def read_tmx(request: Request) -> Iterator[pa.Table]:
    rows = _rows(request)
    while lot := list(islice(rows, UNITS_A_TABLE)):
        yield pa.table(list(zip(*lot, strict=True)), [*request.fields.required, LINE])


def _rows(request: Request) -> Iterator[tuple[str | int, ...]]:
    wanted = [_code(str(request.their_name(name))) for name in request.fields.required]
    seen: dict[str, None] = {}
    lacking = number = 0
    for number, unit in enumerate(_units(request), 1):
        variants = [
            (_code(child.get(XML_LANGUAGE) or child.get("lang") or ""), child) for child in unit if _tag(child) == "tuv"
        ]
        seen.update(dict.fromkeys(code for code, _ in variants))
        sides = [
            [variant for variant in variants if variant[0] == code]
            or [variant for variant in variants if variant[0].startswith(f"{code}-") and variant[0] not in wanted]
            for code in wanted
        ]
        if not all(sides):
            lacking += 1
            continue
        for name, side in zip(request.fields.required, sides, strict=True):
            if len(codes := sorted({code for code, _ in side})) > 1:
                raise CorpusError(
                    f"{request.where(number)} has {codes}. Choose one, as in columns={ {name: codes[0]} }."
                )
        request.counts.add("extra variants of the same language skipped", sum(map(len, sides)) - len(sides))
        yield *("".join(_text(child) for child in side[0][1] if _tag(child) == "seg") for side in sides), number
    if lacking == number > 0:
        raise CorpusError(f"{request.file}: among the languages, {request.lacking(seen)}.")
    request.counts.add(f"units without {' or '.join(request.fields.required)} skipped", lacking)


def _units(request: Request) -> Iterator[Element]:
    with request.file.open() as stream:
        body = None
        try:
            for event, element in iterparse(stream, ("start", "end")):
                if event == "start":
                    body = element if _tag(element) == "body" else body
                elif _tag(element) == "tu" and body is not None:
                    yield element
                    body.clear()
        except (ParseError, LookupError, ValueError) as error:
            if isinstance(error, CorpusError):
                raise
            raise CorpusError(f"{request.file} cannot be read as TMX: {error}.") from None
    if body is None:
        raise CorpusError(f"{request.file} is not TMX: it has no body.")


def _code(language: str) -> str:
    return language.strip().lower().replace("_", "-")


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _text(element: Element) -> str:
    inner = (("" if _tag(child) in MARKUP else _text(child)) + (child.tail or "") for child in element)
    return (element.text or "") + "".join(inner)
