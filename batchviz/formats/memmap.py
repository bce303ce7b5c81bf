"""TorchRL's memory-mapped folders: a `meta.json` at each level, and a raw file for each tensor."""

from urllib.parse import quote

from batchviz.formats import json_text
from batchviz.formats.blob import Blob
from batchviz.formats.folders import Folder
from batchviz.formats.libraries import lazy_stack, tensor_dict
from batchviz.formats.limits import Budget, check_depth
from batchviz.formats.stored import array_at, named_dtype
from batchviz.model import Tree


def decode_folder(folder: Folder, root: str, budget: Budget) -> Tree:
    """The TensorDict whose files are under `root`."""
    check_depth(root.count("/"))
    meta = json_text.decode(folder.open(f"{root}meta.json", budget), budget)
    if "stack_dim" in meta and f"{root}0/meta.json" in folder.names:
        parts: list[Tree] = []
        while f"{root}{len(parts)}/meta.json" in folder.names:
            parts.append(decode_folder(folder, f"{root}{len(parts)}/", budget))
        return lazy_stack(parts, meta["stack_dim"])
    if "NonTensor" in meta.get("_type", ""):
        return meta.get("data")
    if f"{root}_tensordict/meta.json" in folder.names:  # A tensorclass.
        return decode_folder(folder, f"{root}_tensordict/", budget)
    columns = {}
    for key, entry in meta.items():
        if isinstance(entry, dict) and "type" in entry:
            columns[key] = decode_folder(
                folder, _stored(folder, root, key, "/meta.json")[:-9], budget
            )
        elif isinstance(entry, dict) and "dtype" in entry:
            name, shape = _stored(folder, root, key, ".memmap"), entry["shape"]
            blob = Blob.of(b"") if 0 in shape else folder.open(name, budget)
            columns[key] = array_at(blob, named_dtype(entry["dtype"]), shape, budget)
    return tensor_dict(columns, meta.get("shape", ()), meta.get("_names"))


def _stored(folder: Folder, root: str, key: str, suffix: str) -> str:
    """The file for a key. Newer releases percent-encode what a file name cannot hold."""
    encoded = f"{root}{quote(key, safe='')}{suffix}"
    return encoded if encoded in folder.names else f"{root}{key}{suffix}"
