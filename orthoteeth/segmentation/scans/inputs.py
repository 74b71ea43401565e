"""Surface graphs as the tensors and sparse linear maps that the scan networks take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from orthoteeth.networks.tensors import to_tensor
from orthoteeth.segmentation.scans.graph import CURVATURE_FEATURE_COUNT, SurfaceGraph

FEATURE_COUNT = CURVATURE_FEATURE_COUNT + 6
_PIXEL_MM = 0.75
_STRIDE = 16


@dataclass(frozen=True)
class LinearMap:
    """A sparse matrix with k entries in each row, given as (rows, k) `columns` and `values`."""

    columns: Tensor
    values: Tensor
    column_count: int

    def __call__(self, features: Tensor, *, transpose: bool = False) -> Tensor:
        """Multiply (n, channels) `features` by the matrix, or by its transpose."""
        return _SparseProduct.apply(features.float(), self, transpose)

    @cached_property
    def transposed_entries(self) -> tuple[Tensor, Tensor, Tensor]:
        """The transpose in CSR form: column indices, row offsets and values."""
        columns, order = self.columns.flatten().int().sort(stable=True)
        offsets = torch.searchsorted(columns, torch.arange(self.column_count, device=columns.device))
        return order // self.columns.shape[1], offsets, self.values.flatten()[order]


class _SparseProduct(torch.autograd.Function):
    """The gradient is a product with the cached transpose, which is much faster than `embedding_bag`'s own."""

    @staticmethod
    def forward(context: Any, features: Tensor, matrix: LinearMap, transpose: bool) -> Tensor:
        context.matrix, context.transpose = matrix, transpose
        columns, offsets, values = matrix.transposed_entries if transpose else (matrix.columns, None, matrix.values)
        return embedding_bag(columns, features.detach().contiguous(), offsets, mode="sum", per_sample_weights=values)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.matrix(gradients[0], transpose=not context.transpose), None, None


class GraphTensors(NamedTuple):
    """The arrays of a `SurfaceGraph` on a device."""

    points: Tensor
    normals: Tensor
    curvatures: Tensor
    neighbours: Tensor
    weights: Tensor

    @classmethod
    def from_graph(cls, graph: SurfaceGraph, device: torch.device) -> "GraphTensors":
        """Copy a graph to `device`."""
        arrays = graph.cloud.points, graph.cloud.normals, graph.curvatures, graph.neighbours, graph.weights
        return cls(*(to_tensor(array, device) for array in arrays))

    @classmethod
    def concatenate(cls, graphs: Sequence["GraphTensors"]) -> "GraphTensors":
        """Join graphs into one disconnected graph."""
        starts = accumulate((len(graph.points) for graph in graphs), initial=0)
        shifted = [g._replace(neighbours=g.neighbours + start) for g, start in zip(graphs, starts, strict=False)]
        return cls(*map(torch.cat, zip(*shifted, strict=True)))


@dataclass(frozen=True)
class LabellerInput:
    """A batch of graphs, each about the origin with its teeth pointing along +z and its incisors toward -y.

    Attributes:
        features: (points, `FEATURE_COUNT`) curvatures, normals and scaled coordinates.
        stencils: Gives four rows for each point: the mean over its neighbours, and the gradient.
        interpolation: Samples the graphs' occlusal images at the points, bilinearly.
        image_shape: The number of graphs, and the size of each image along x and y.
    """

    features: Tensor
    stencils: LinearMap
    interpolation: LinearMap
    image_shape: tuple[int, int, int]

    @classmethod
    def from_graphs(cls, graphs: Sequence[GraphTensors]) -> "LabellerInput":
        """Build the input on the graphs' device."""
        points, normals, curvatures, neighbours, weights = GraphTensors.concatenate(graphs)
        features = torch.cat([curvatures, normals, points[:, :2] / 25, points[:, 2:] / 5], 1)
        weights, around = weights[:, None], points[neighbours].transpose(1, 2)
        offsets = around - (around * weights).sum(2, keepdim=True)
        stencil_values = torch.cat([weights, 6 * offsets * weights], 1).flatten(0, 1)
        stencils = LinearMap(neighbours.repeat_interleave(4, 0), stencil_values, len(points))

        pixels = torch.cat([graph.points - graph.points.amin(0) for graph in graphs])[:, None, :2] / _PIXEL_MM
        width, height = ((pixels.amax((0, 1)).long() + 1) // _STRIDE * _STRIDE + _STRIDE).tolist()
        corners = pixels.long() + neighbours.new_tensor([[0, 0], [0, 1], [1, 0], [1, 1]])
        counts = neighbours.new_tensor([len(graph.points) for graph in graphs])
        columns = (torch.repeat_interleave(counts)[:, None] * width + corners[..., 0]) * height + corners[..., 1]
        interpolation = LinearMap(columns, (1 - (corners - pixels).abs()).prod(2), len(graphs) * width * height)
        return cls(features, stencils, interpolation, (len(graphs), width, height))

    def rasterise_features(self, features: Tensor) -> Tensor:
        """Average (points, channels) `features` into (graphs, channels, x, y) images."""
        coverage = self.interpolation(torch.ones_like(features[:, :1]), transpose=True)
        pixels = self.interpolation(features, transpose=True) / (0.5 + coverage)
        return pixels.view(*self.image_shape, -1).permute(0, 3, 1, 2)
