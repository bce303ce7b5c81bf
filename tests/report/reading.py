"""Writing a report to disk, and opening up everything that is in one."""

import base64
import gzip
import json
import re
from html.parser import HTMLParser

import numpy as np

import batchviz
from batchviz import formats
from batchviz.formats import structure
from batchviz.report import html_report
from tests.conftest import DATA

EMPTY_MINIBATCH = {"rule": "rllib.loaded_batch", "size": 128, "rllib_version": "1.7.0"}
ENDLESS_LOOP = {"rule": "rllib.legacy_timeslices", "size": 1, "rllib_version": "1.3.0"}


def classic():
    return batchviz.check(DATA / "classics/empty_minibatch.pkl", **EMPTY_MINIBATCH)


def written(folder, diagnosis, **options):
    path = folder / "report.html"
    path.write_text(html_report(diagnosis, **options), encoding="utf-8")
    return path


def gist(diagnosis):
    """What a report must give again."""
    return [
        {
            "batch": (result.batch.index, result.verdict, result.facts),
            "checks": (result.passed, list(result.skipped)),
            "findings": [
                (f.code, f.severity, f.columns, f.unit, f.count, f.where.tolist(), f.title)
                + ((f.cause.code,) if f.cause else ())
                for f in result.findings
            ],
        }
        for result in diagnosis.results
    ]


def figures(html):
    return json.loads(gzip.decompress(base64.b64decode(re.search('"figures">([^<]*)', html)[1])))


def timelines(html):
    return [drawn["timeline"] for drawn in figures(html)]


def laid_bare(path):
    """The page, its figures, its pictures and its decoded payload, with no compression left."""
    html = path.read_text(encoding="utf-8")
    pictures = re.findall(r"svg\+xml;base64,([^\"]*)", html)
    page = re.sub(r"[A-Za-z0-9+/=]{200,}", "", html)
    payload = structure.pack(formats.read(path), lambda array: None)
    drawn = json.dumps(figures(html))
    pictures += re.findall(r'"bdata": "([^"]*)', drawn)
    parts = [page.encode(), drawn.encode(), payload]
    return b"\n".join([*parts, *map(base64.b64decode, pictures)])


def spellings(number):
    """A number as text and as the bytes of any dtype that it was planted in."""
    kinds = ("<i8", "<i4") if isinstance(number, int) else ("<f8", "<f4")
    widened = np.float64(np.float32(number))
    as_bytes = [np.array(number, kind).tobytes() for kind in (*kinds, ">f8")] + [widened.tobytes()]
    return [str(number)[:6].encode(), f"{number:,}"[:7].encode(), *as_bytes]


class Page(HTMLParser):
    """The elements of a page, and the text that it shows."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if not self.cdata_elem:
            self.text += data
