"""The training losses, for masks and for boxes."""

import jax
import jax.numpy as jnp
import optax

from lbpscan.descriptors.cells import CELL_SIZE
from lbpscan.inspection.training.targets import Batch
from lbpscan.network.architecture import CLASS_CHANNELS, DISTANCE_CHANNELS, SCORE_CHANNEL

CLASS_LOSS_WEIGHT = 0.2
GIOU_LOSS_WEIGHT = 0.7
QUALITY_LOSS_WEIGHT = 3.0
DISTANCE_LOSS_WEIGHT = 0.25
PEAK_LOSS_WEIGHT = 0.1
EDGE_WEIGHT = 25.0
GCE_EXPONENT = 0.3  # generalised cross-entropy bounds the gradient of a wrong annotation
LOWEST_SCORE = -30.0


def compute_loss(outputs: jax.Array, batch: Batch, has_boxes: bool) -> tuple[jax.Array, jax.Array]:
    """Return the loss of real-valued `outputs`, and their scores on defect-free surface."""
    scores = outputs[..., SCORE_CHANNEL]
    log_distances = jnp.moveaxis(outputs[..., DISTANCE_CHANNELS], -1, 0)
    background_scores = jnp.where(batch.is_background, scores, LOWEST_SCORE)
    if has_boxes:
        iou, giou = _compute_overlaps(jnp.exp2(log_distances.clip(-2, 10)), batch.distances)
        # Quality focal loss: near a box's centre, the score predicts the IoU of the cell's box.
        targets = batch.score_targets * jax.lax.stop_gradient(iou)
        focus = QUALITY_LOSS_WEIGHT * (jax.nn.sigmoid(scores) - targets) ** 2
        score_losses = focus * optax.sigmoid_binary_cross_entropy(scores, targets)
        box_losses, peak_loss = GIOU_LOSS_WEIGHT * (1 - giou), jnp.zeros(())
    else:
        targets = batch.score_targets
        score_losses = targets * _compute_gce(scores) + (1 - targets) * _compute_gce(-scores)
        errors = abs(log_distances - jnp.log2(batch.distances))
        box_losses = DISTANCE_LOSS_WEIGHT * errors.mean(axis=0)
        # A frame is rejected by its highest score, so each crop's peaks have a loss of their own.
        defect_peaks = jnp.where(targets > 0, scores, LOWEST_SCORE).max(axis=(1, 2))
        peak_losses = _compute_gce(defect_peaks) * (defect_peaks > LOWEST_SCORE)
        peak_losses += _compute_gce(-background_scores.max(axis=(1, 2)))
        peak_loss = PEAK_LOSS_WEIGHT * peak_losses.mean()

    log_probabilities = jax.nn.log_softmax(outputs[..., CLASS_CHANNELS])
    one_hot = jax.nn.one_hot(batch.class_indices, log_probabilities.shape[-1])
    object_losses = box_losses - CLASS_LOSS_WEIGHT * (log_probabilities * one_hot).sum(axis=-1)

    # The threshold is set on frames that may show no edge, so a good edge must score no higher than
    # the peak of a good surface. Only cells that do are emphasised, since that costs accuracy.
    surface_scores = jnp.where(batch.is_edge, LOWEST_SCORE, background_scores)
    is_excessive = batch.is_edge & (background_scores > jnp.median(surface_scores.max(axis=(1, 2))))
    score_weights = jnp.where(is_excessive, EDGE_WEIGHT, batch.score_weights)
    cell_losses = score_losses * score_weights + object_losses * batch.object_weights
    return cell_losses.sum() / (batch.object_weights.sum() + 16) + peak_loss, surface_scores


def _compute_gce(logits: jax.Array) -> jax.Array:
    """Return the generalised cross-entropy of `logits` for a positive label."""
    return -jnp.expm1(GCE_EXPONENT * jax.nn.log_sigmoid(logits)) / GCE_EXPONENT


def _compute_overlaps(predicted: jax.Array, expected: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the IoU and generalised IoU of boxes given as four distances on the first axis."""

    def compute_area(distances: jax.Array) -> jax.Array:
        sides = jax.nn.softplus(distances[:2] + distances[2:] - CELL_SIZE) + 1e-3
        return sides[0] * sides[1]

    intersection = compute_area(jnp.minimum(predicted, expected))
    union = compute_area(predicted) + compute_area(expected) - intersection
    enclosure = compute_area(jnp.maximum(predicted, expected))
    return intersection / union, intersection / union - 1 + union / enclosure
