"""The map: a batch's tracks by time, coloured by any value or category that a step has."""

from batchviz.figures.maps.area import Area
from batchviz.figures.maps.colouring import (
    Colouring,
    colouring_named,
    dimension_named,
    usual_dimension,
)
from batchviz.figures.maps.drawing import batch_map
from batchviz.figures.maps.marks import picked_step

__all__ = [
    "Area",
    "Colouring",
    "batch_map",
    "colouring_named",
    "dimension_named",
    "picked_step",
    "usual_dimension",
]
