"""Where a diagnosis came from, as text: its settings, its versions and the capture's context."""

from batchviz.checks.job.relations import Relation
from batchviz.diagnosis import Diagnosis, Result
from batchviz.model.tree import members
from batchviz.model.words import counted, listed
from batchviz.version import __version__

# Enough bounds or ignored checks to recognise the setting by, on a line or two.
_MOST_ITEMS = 50
# What a Recorder adds to every capture for its own bookkeeping, and what `audit_facts` tells of.
_BOOKKEEPING = ("id", "writer", "time", "tokenizer", "audit")


def settings_texts(result: Result) -> dict[str, str]:
    """Return the settings in force, by name."""
    texts = {}
    for name, value in result.settings.to_dict().items():
        if isinstance(value, dict):
            value = ", ".join(f"{key}={each}" for key, each in value.items())
        elif name == "bounds":
            value = ", ".join(f"{start}:{stop}" for start, stop in value[:_MOST_ITEMS])
        elif isinstance(value, tuple):
            value = ", ".join(map(str, value[:_MOST_ITEMS]))
        texts[name.rstrip("_")] = str(value)
    return texts


def versions(diagnosis: Diagnosis) -> dict[str, str]:
    """Return the versions of batchviz and of the libraries that a capture found, by name."""
    return {"batchviz": __version__, **members(diagnosis.worst.batch.context.get("versions"))}


def audit_facts(result: Result) -> list[str]:
    """Return what an audit looked at, starting with its update; none if the batch is no audit's."""
    if not (audit := members(result.batch.context.get("audit"))):
        return []
    facts = [f"Audit of update {audit['update']}" if audit.get("update") else "Audit"]
    columns = audit.get("columns")
    roles = {
        str(each.get("role")).replace("_", " "): None
        for each in map(members, columns if isinstance(columns, list | tuple) else ())
        if each.get("relation") != Relation.UNKNOWN
    }
    if roles:
        facts.append(f"{listed(roles, _MOST_ITEMS)} compared with the env")
    for key, noun, done in (("losses", "loss", "traced"), ("minibatches", "minibatch", "found")):
        if isinstance(count := audit.get(key), int) and count:
            facts.append(f"{counted(count, noun)} {done}")
    return facts


def capture_context(result: Result) -> dict[str, str]:
    """Return what a capture recorded beside its batch, such as the traceback, by name."""
    texts = {}
    for name, value in result.batch.context.items():
        if name in _BOOKKEEPING or value is None:
            continue
        text = ", ".join(f"{key} {each}" for key, each in members(value).items()) or str(value)
        if text not in ("", "{}"):
            texts[str(name)] = text
    return texts
