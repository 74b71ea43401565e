"""Estimation of the Gaussian shape space from registered teeth.

A type's covariance is shrunk toward those of similar types, whose principal components are transferred to its mesh,
and smooth random fields are added. These fields are the traits. They mean the same on every tooth, which lets one
patient's teeth be correlated.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, eigh
from scipy.optimize import nnls

from orthoteeth.anatomy.numbering import get_tooth_type
from orthoteeth.geometry.mesh import Mesh
from orthoteeth.geometry.rigid import Array
from orthoteeth.inpainting.shape_space import (
    DEFAULT_ROOT_COUNTS,
    SHAPE_CLASSES,
    ShapeSpace,
    ToothShapeModel,
    compute_tooth_correlations,
)
from training.inpainting import shape_fields
from training.inpainting.mean_poses import compute_mean_poses
from training.inpainting.registration import RegisteredTooth, Templates, align_to_template
from training.inpainting.shape_fields import SIZE_COUNT

_MODE_COUNT, _COMPONENT_COUNT, _TRAIT_COUNT = 68, 48, 240
_TEMPLATE_WEIGHT, _PRIOR_WEIGHT = 0.5, 6.0  # in teeth of weight 1
_SHRINKAGE_TEETH = 30  # a type with this many independent teeth supplies half of its own covariance
_PRIOR_TEETH = 200  # the independent teeth behind a prior's covariance
_VARIANCE_FACTOR = 1.1
_ELONGATION = 0.045  # of the root length, which registration and averaging shorten
_MAX_SHARED_VARIANCE = 0.92
_TRAIT_GROUP_LIMITS = (1, 2, 3, 4, 5, 13, 29, 69)  # the traits between two limits have the same variance shares
_DEFAULT_CLASSES = tuple(enumerate(DEFAULT_ROOT_COUNTS))


@dataclass(frozen=True)
class _ClassSample:
    """The teeth of one shape class, as deviations from their weighted mean."""

    teeth: Sequence[RegisteredTooth]
    weights: Array
    mean: Mesh
    deviations: Array


@dataclass(frozen=True)
class _TypeCovariance:
    """The second moments of one tooth type."""

    size_scatter: Array  # weighted sum of the outer products of the size coefficients
    weight: float
    components: Array  # principal fields of what the sizes do not explain
    confidence: float  # the share of its covariance that the type supplies itself


def learn_shape_space(
    templates: Templates, teeth: Sequence[RegisteredTooth], prior: ShapeSpace | None = None
) -> ShapeSpace:
    """Estimate the shape space. A `prior` needs its own `get_templates`, and counts as six teeth of each class."""
    template_weight = _PRIOR_WEIGHT if prior else _TEMPLATE_WEIGHT
    samples = {key: _collect_sample(*key, templates[key], teeth, template_weight) for key in SHAPE_CLASSES}
    means = [samples[key].mean for key in _DEFAULT_CLASSES]
    covariances = [
        _estimate_covariance(samples[key], prior.models[SHAPE_CLASSES.index(key)] if prior else None)
        for key in _DEFAULT_CLASSES
    ]
    size_covariance = sum(each.size_scatter for each in covariances) / sum(each.weight for each in covariances)
    size_factor = np.linalg.cholesky(_VARIANCE_FACTOR * size_covariance)
    confidences = np.array([covariance.confidence for covariance in covariances])
    modes, loadings = [], []
    for key, sample in samples.items():
        fields = []
        for source, share in enumerate(_compute_type_shares(key[0], confidences)):
            components = covariances[source].components
            if key != _DEFAULT_CLASSES[source]:
                components = shape_fields.transfer_fields(components, means[source], sample.mean)
            fields.append(components * np.sqrt(_VARIANCE_FACTOR * share))
        fields.append(shape_fields.build_smooth_fields(sample.mean))
        principal, rows = shape_fields.compute_principal_fields(
            sample.mean, np.vstack(fields), _MODE_COUNT - SIZE_COUNT
        )
        # The size modes are not truncated: root length would leak into the crown, and the fit would infer it there.
        sizes = np.tensordot(size_factor.T, shape_fields.build_size_fields(sample.mean), 1)
        modes.append(np.ascontiguousarray(np.vstack([sizes, principal]).transpose(1, 2, 0), np.float32))
        loadings.append(rows)
    stacked = np.vstack(loadings)
    compression = eigh(stacked.T @ stacked)[1][:, ::-1][:, :_TRAIT_COUNT]
    poses, models = compute_mean_poses(means, teeth, prior), []
    for index, ((tooth_type, _), sample) in enumerate(samples.items()):
        mean = sample.mean.points + _ELONGATION * shape_fields.build_size_fields(sample.mean)[0]
        traits = block_diag(np.eye(SIZE_COUNT), loadings[index] @ compression)
        models.append(ToothShapeModel(index, mean, sample.mean.faces, modes[index], traits, *poses[tooth_type]))
    if prior:
        residual_shares = prior.variance_shares[:, SIZE_COUNT:].mean(1, keepdims=True).repeat(compression.shape[1], 1)
        return ShapeSpace(models, np.c_[prior.variance_shares[:, :SIZE_COUNT], residual_shares])
    default_models = [models[SHAPE_CLASSES.index(key)] for key in _DEFAULT_CLASSES]
    default_samples = [samples[key] for key in _DEFAULT_CLASSES]
    return ShapeSpace(models, _estimate_variance_shares(default_models, default_samples, size_factor))


def get_templates(space: ShapeSpace) -> Templates:
    """Return the mean shapes of `space` without their elongation."""
    factor = _ELONGATION / (1 + _ELONGATION)
    return {
        key: Mesh(model.mean - factor * shape_fields.build_size_fields(model.mesh)[0], model.faces)
        for key, model in zip(SHAPE_CLASSES, space.models, strict=True)
    }


def _collect_sample(
    tooth_type: int, root_count: int, template: Mesh, teeth: Sequence[RegisteredTooth], template_weight: float
) -> _ClassSample:
    """Align and weight a class's teeth.

    The default class is used when the root count is unknown, so teeth with other counts have half their weight in it.
    Contralateral teeth count little more than one tooth, and a crown that metal artefacts distort counts little.
    """
    teeth = [tooth for tooth in teeth if get_tooth_type(tooth.fdi) == tooth_type]
    if not teeth:
        return _ClassSample([], np.zeros(0), template, np.zeros((0, *template.points.shape)))
    shapes = np.array([align_to_template(tooth.shapes[root_count], tooth.fdi, template) for tooth in teeth])
    residuals = (shape_fields.decompose_fields(template, shapes - template.points)[1] * template.vertex_normals).sum(2)
    distortions = residuals[:, shape_fields.compute_root_fraction(template) == 0].std(1)
    patient_counts = Counter(tooth.patient for tooth in teeth)
    mismatch_weight = 0.5 if root_count == DEFAULT_ROOT_COUNTS[tooth_type] else 0
    weights = np.array([tooth.weight * patient_counts[tooth.patient] ** -0.7 for tooth in teeth])
    weights *= np.where([tooth.root_count == root_count for tooth in teeth], 1, mismatch_weight)
    weights /= 1 + (distortions / (1.8 * np.median(distortions))) ** 4
    mean = (np.tensordot(weights, shapes, 1) + template_weight * template.points) / (weights.sum() + template_weight)
    return _ClassSample(teeth, weights, Mesh(mean, template.faces), shapes - mean)


def _estimate_covariance(sample: _ClassSample, prior: ToothShapeModel | None) -> _TypeCovariance:
    fields, weight = sample.deviations * np.sqrt(sample.weights)[:, None, None], sample.weights.sum()
    count = 0.7 * weight**2 / (sample.weights**2).sum() if sample.teeth else 0  # contralateral teeth are correlated
    if prior:
        fields = np.vstack([fields, np.sqrt(_PRIOR_WEIGHT / _VARIANCE_FACTOR) * prior.modes.transpose(2, 0, 1)])
        weight, count = weight + _PRIOR_WEIGHT, count + _PRIOR_TEETH
    sizes, residuals = shape_fields.decompose_fields(sample.mean, fields)
    components = shape_fields.compute_principal_fields(sample.mean, residuals / np.sqrt(weight), _COMPONENT_COUNT)[0]
    return _TypeCovariance(sizes.T @ sizes, weight, components.astype(np.float32), count / (count + _SHRINKAGE_TEETH))


def _compute_type_shares(tooth_type: int, confidences: Array) -> Array:
    """Return the share of a type's covariance that each of the 16 types supplies."""
    jaws, positions = np.divmod(np.arange(16), 8)
    is_molar = positions > 4
    similarity = np.exp(-np.abs(positions - positions[tooth_type]) / 3) * np.where(jaws == jaws[tooth_type], 1, 0.6)
    shares = similarity * np.where(is_molar == is_molar[tooth_type], 1, 0.15) * confidences
    shares[tooth_type] = 0
    shares *= (1 - confidences[tooth_type]) / shares.sum()
    shares[tooth_type] = confidences[tooth_type]
    return shares


def _estimate_variance_shares(
    models: Sequence[ToothShapeModel], samples: Sequence[_ClassSample], size_factor: Array
) -> Array:
    """Regress the products of two teeth's trait scores on the correlation kernels, over all pairs in each patient."""
    scores: dict[str, dict[int, Array]] = defaultdict(dict)
    for model, sample in zip(models, samples, strict=True):
        sizes, residuals = shape_fields.decompose_fields(sample.mean, sample.deviations)
        modes = model.modes[..., SIZE_COUNT:].transpose(2, 0, 1)
        codes = np.c_[
            np.linalg.solve(size_factor, sizes.T).T, shape_fields.project_fields(sample.mean, residuals, modes)
        ]
        codes /= np.sqrt(np.average(codes**2, 0, sample.weights))
        for tooth, row in zip(sample.teeth, codes @ model.traits, strict=True):
            scores[tooth.patient][tooth.fdi] = row
    shares = np.zeros((3, models[0].traits.shape[1]))
    for group in np.split(np.arange(shares.shape[1]), _TRAIT_GROUP_LIMITS):
        grams = np.array([(model.traits[:, group].T @ model.traits[:, group]).ravel() for model in models])
        product_sds, design, products = np.sqrt(grams @ grams.T), [], []  # SDs by pair of types
        for patient in scores.values():
            values, types = np.array(list(patient.values()))[:, group], [get_tooth_type(fdi) for fdi in patient]
            rows, columns = np.triu_indices(len(patient), 1)
            sds = product_sds[np.ix_(types, types)][rows, columns]
            design.append((compute_tooth_correlations(list(patient))[:, rows, columns] * sds).T)
            products.append((values @ values.T)[rows, columns] / sds)
        solution = nnls(np.vstack(design), np.concatenate(products))[0]
        shares[:, group] = solution[:, None] * _MAX_SHARED_VARIANCE / max(solution.sum(), _MAX_SHARED_VARIANCE)
    return shares
