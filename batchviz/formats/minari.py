"""Minari datasets: `main_data.hdf5`, with the spaces and totals in `metadata.json` beside it."""

from batchviz.formats import json_text, registry
from batchviz.formats.folders import Folder
from batchviz.formats.limits import Budget
from batchviz.model import Instance, Tree


def decode_folder(folder: Folder, root: str, budget: Budget) -> Tree:
    """The root group, with the metadata among its attributes."""
    dataset = registry.decode(folder.open(f"{root}main_data.hdf5", budget), budget)
    if isinstance(dataset, Instance) and f"{root}metadata.json" in folder.names:
        metadata = folder.open(f"{root}metadata.json", budget)
        dataset.attrs["metadata"] = json_text.decode(metadata, budget)
    return dataset
