"""Finds the homography that lays a design's parts on things seen in a photo, with no pairs known.

Two neighbouring parts and two neighbouring things give a guess. The guesses that the next few parts
bear out best are grown over the whole board. Points are complex numbers, x + iy, with y downwards.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry

if TYPE_CHECKING:
    from scipy.spatial import KDTree

# Set by hand, and checked on the OrangeCrab's photos and on FICS-PCB's train designs.
_GUESSES, _GROWN = 400_000, 120
_DESIGN_NEIGHBOURS, _SEEN_NEIGHBOURS, _WITNESSES = 7, 12, 20
_ERROR, _ERROR_BY_LENGTH = 0.12, 0.05  # mm, and share of a part's length: how far off it is seen
_DRIFT = 0.035  # mm of further error for each mm from the two parts of a guess
_SEEN = 0.6  # share of the parts that a photo is expected to show as things
_SIZE_RATIO = 2.2  # by which a thing may be longer or shorter than its part
_UNKNOWN_LENGTH = 2.0  # mm
_SKEW, _PERSPECTIVE = 0.05, 0.002  # what a tilt usually causes: a share, and a share for each mm
_PRIOR = np.diag(np.array([1e3, _SKEW, 1e3] * 2 + [_PERSPECTIVE] * 2) ** -2.0)
_ROUNDS, _HIT, _MOST_DOUBT = 14, 1.1, 0.5  # a match needs this likelihood ratio, and so few mm
_RESTARTS = 40
_MAP_SIDE = 1500  # px of the map of distances


class DesignFit(NamedTuple):
    """A map from mm to px. `evidence` is the log likelihood ratio against a match by chance."""

    homography: np.ndarray
    evidence: float


class PointMatcher:
    """`places` (n,) and `lengths` (n,) are the parts', in mm, with NaN for an unknown length.

    `boxes` (m, 4) are the things in the photo. It needs three of each.
    """

    def __init__(self, places: np.ndarray, lengths: np.ndarray, boxes: np.ndarray) -> None:
        self._places, self._lengths = places, lengths
        self._errors = _ERROR + _ERROR_BY_LENGTH * np.nan_to_num(lengths, nan=_UNKNOWN_LENGTH)
        self._seen = geometry.centres(boxes) @ (1, 1j)
        self._seen_lengths = geometry.sizes(boxes).max(1)
        self._tree = _tree_of(self._seen)
        gaps, self._near = _neighbours(self._seen, _SEEN_NEIGHBOURS)
        self._density = gaps.shape[1] / (np.pi * gaps[:, -1] ** 2 + 1)  # things to a square px

    def search(self) -> list[DesignFit]:
        """The fits that grow from the best guesses, the best first."""
        fits = [self.grow(parts, self._seen[things]) for parts, things in zip(*self._guesses())]
        fits.sort(key=lambda fit: -fit.evidence)
        # A few wrong matches can hold a fit back, so the best ones start again from some of theirs.
        rng = np.random.default_rng(0)
        for nth in range(_RESTARTS if len(fits) > 3 else 0):
            ratios, things = self._ratios(fits[nth % 4].homography, self._errors)
            if len(hits := np.flatnonzero(ratios > _HIT)) > 3:
                parts = rng.choice(hits, 3, replace=False)
                again = self.grow(parts, self._seen[things[parts]])
                fits[nth % 4] = max(fits[nth % 4], again, key=lambda fit: fit.evidence)
        return sorted(fits, key=lambda fit: -fit.evidence)

    def grow(self, parts: np.ndarray, targets: np.ndarray) -> DesignFit:
        """The fit that starts with `parts`, by number, at the points `targets`.

        Each round matches the parts whose place is by then certain enough, and fits anew.
        """
        errors = self._errors[parts]
        for _ in range(_ROUNDS):
            homography, doubts = fit_homography(self._places, parts, targets, errors)
            ratios, things = self._ratios(homography, np.hypot(self._errors, doubts))
            before, parts = parts, np.flatnonzero((ratios > _HIT) & (doubts < _MOST_DOUBT))
            if len(parts) < 3:
                return DesignFit(homography, -math.inf)
            if np.array_equal(parts, before):
                break
            targets = self._seen[things[parts]]
            errors = self._errors[parts] / (1 - (1 - _SEEN) / ratios[parts])
        ratios, things = self._ratios(homography, self._errors)
        ranked = np.argsort(-ratios)  # a thing bears out one part only
        first = ranked[np.unique(things[ranked], return_index=True)[1]]
        evidence = np.log(ratios[first]).sum() + (len(ratios) - len(first)) * math.log(1 - _SEEN)
        return DesignFit(homography, float(evidence))

    def _ratios(self, homography: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each part, the likelihood ratio of its nearest thing, and that thing's number."""
        at, parts = mapped(homography, self._places), np.arange(len(errors))
        scale = np.abs(mapped(homography, self._places + 1) - at)
        distances, things = self._tree.query(_xy(np.nan_to_num(at)))
        distances[~self._are_alike(parts, things, scale)] = np.inf
        spread = np.maximum(errors * scale, 0.07 * self._seen_lengths[things])
        return _likelihood_ratio(distances, spread, self._density[things]), things

    def _are_alike(self, parts: np.ndarray, things: np.ndarray, scale: np.ndarray) -> np.ndarray:
        seen, length = self._seen_lengths[things] / np.maximum(scale, 1e-9), self._lengths[parts]
        is_alike = (seen < length * _SIZE_RATIO + 0.4) & (seen > length / _SIZE_RATIO)
        return np.where(np.isnan(length), (seen > 0.5) & (seen < 40), is_alike)

    def _guesses(self) -> tuple[np.ndarray, np.ndarray]:
        """The best pairs of parts, (k, 2), and the pairs of things that they are taken to be."""
        places, seen = self._places, self._seen
        witnesses = _neighbours(places, _WITNESSES)[1]
        pairs, seen_pairs = _pairs(witnesses[:, :_DESIGN_NEIGHBOURS]), _pairs(self._near)
        pairs = np.unique(np.sort(pairs), axis=0)
        pairs = pairs[np.abs(np.diff(places[pairs])[:, 0]) > 0.5]
        pairs = np.random.default_rng(0).permutation(pairs)[: max(_GUESSES // len(seen_pairs), 20)]
        turns = np.diff(seen[seen_pairs]).T / np.diff(places[pairs])  # each also scales
        fitting = self._are_alike(pairs[:, :1], seen_pairs[:, 0], np.abs(turns))
        fitting &= self._are_alike(pairs[:, 1:], seen_pairs[:, 1], np.abs(turns))
        ours, theirs = np.nonzero(fitting)
        parts, things, turns = pairs[ours], seen_pairs[theirs], turns[fitting][:, None]
        others = witnesses[parts[:, 0]]
        offsets = places[others] - places[parts].mean(1, keepdims=True)
        at = seen[things].mean(1, keepdims=True) + turns * offsets
        spread = (self._errors[others] + _DRIFT * np.abs(offsets)) * np.abs(turns)
        ratios = _likelihood_ratio(self._distances(at), spread, self._density[things[:, :1]])
        support = np.log(ratios).sum(1, where=others != parts[:, 1:])
        best = np.argsort(-support, kind="stable")[:_GROWN]
        return parts[best], things[best]

    def _distances(self, points: np.ndarray) -> np.ndarray:
        """Roughly how far each point is from the nearest thing. Far quicker than the tree."""
        low, high = self._tree.mins, self._tree.maxes
        step = max((high - low).max() / _MAP_SIDE, 1)
        size = ((high - low) / step).astype(int) + 41

        def cells(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            x, y = (at.real - low[0]) / step + 20.5, (at.imag - low[1]) / step + 20.5
            return y.clip(0, size[1] - 1).astype(int), x.clip(0, size[0] - 1).astype(int)

        empty = np.ones(size[::-1], np.uint8)
        empty[cells(self._seen)] = 0
        return cv2.distanceTransform(empty, cv2.DIST_L2, 5)[cells(points)] * step


def fit_homography(
    places: np.ndarray, parts: np.ndarray, targets: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Map `places[parts]` to `targets` by weighted least squares. Two points are enough.

    That is due to a prior on the tilt. `errors` are their standard deviations in mm. Also returns
    the standard deviation, in mm, with which the map puts each of `places`.
    """
    origin, centre = places[parts].mean(), targets.mean()
    z, w = places - origin, targets - centre
    scale = np.linalg.norm(w) / (np.linalg.norm(z[parts]) + 1e-9) + 1e-9
    w = w / scale
    moved = z * np.vdot(z[parts], w) / (np.vdot(z[parts], z[parts]) + 1e-9)
    moved[parts], one = w, np.ones_like(z)
    # w = (a z + b conj(z) + t) / (1 + g x + h y), with complex a, b and t.
    terms = np.array(
        [z, z.conj(), one, 1j * z, 1j * z.conj(), 1j * one, -moved * z.real, -moved * z.imag]
    )
    weighted = terms[:, parts].conj() / errors**2
    covariance = np.linalg.inv((weighted @ terms[:, parts].T).real + _PRIOR)
    a, b, t, ai, bi, ti, g, h = covariance @ (weighted @ w).real
    doubts = np.sqrt(((covariance @ terms) * terms.conj()).real.sum(0).clip(0) / 2)
    inner = np.array([[a + b, bi - ai, t], [ai + bi, a - b, ti], [g, h, 1]])
    to_photo = np.array([[scale, 0, centre.real], [0, scale, centre.imag], [0, 0, 1]])
    return to_photo @ inner @ np.array(
        [[1, 0, -origin.real], [0, 1, -origin.imag], [0, 0, 1]]
    ), doubts


def mapped(homography: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Points of any shape under a homography."""
    x, y, w = (a * places.real + b * places.imag + c for a, b, c in homography)
    return (x + 1j * y) / np.maximum(w, 1e-3)


def _likelihood_ratio(distances: np.ndarray, spread: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Of a thing so far from a part if the fit is right, against one that lies there by chance."""
    chance = np.maximum(2 * np.pi * spread**2 * density, 0.01)
    return 1 - _SEEN + _SEEN * np.exp(-0.5 * (distances / spread) ** 2) / chance


def _neighbours(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and numbers of each point's nearest others."""
    distances, numbers = _tree_of(points).query(_xy(points), min(count + 1, len(points)))
    return distances[:, 1:], numbers[:, 1:]


def _tree_of(points: np.ndarray) -> "KDTree":
    from scipy.spatial import KDTree  # which takes 0.3 s to load

    return KDTree(_xy(points))


def _pairs(neighbours: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [np.arange(len(neighbours)).repeat(neighbours.shape[1]), neighbours.ravel()]
    )


def _xy(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points.real, points.imag])
