"""Whether a flat index should get a tree: try the job at hand on a tree of some of its rows."""

import numpy as np

from .._kernels import engine
from . import costs
from .build import Layout, build_index
from .codes import choose_patches
from .metric import Metric
from .parts import part_of


def tree_pays(job: engine.Job, index: engine.OwnedIndex, metric: Metric, workers: int | None) -> bool:
    step = min(len(index) // costs.SMALLEST_SAMPLE, costs.SAMPLE_SHARE)
    if step < 2:
        return False
    sample = build_index(index.points[::step], metric, Layout("kd_tree", leaf_size=costs.SAMPLE_LEAF_SIZE), workers)
    if len(choose_patches(sample, metric, costs.SMALLEST_SAMPLE_PATCH)) > 1:
        return True
    k = -(-job.k // step)
    probe = job.on_sample(engine.Snapshot(metric.compiled, len(sample), (part_of(sample),)), k)

    # The whole tree visits a smaller share of its rows than the sample's does, but not fewer.
    limit = costs.MOST_SAMPLE_VISITED * metric.d * len(sample)
    probes = min(len(probe), costs.PROBES)
    if probe.walk_work(probes, 2 * limit, probes * limit).mean() < limit:
        return True

    # A query that nearly repeats a row is found at once, but only if that row is in the sample.
    if not 0 < job.k < step or len(probe) < costs.NEAR_COPY_PROBES:
        return False
    limit = min(limit, costs.NEAR_COPY_ROWS * metric.d)
    found_at_once = np.mean(probe.walk_work(costs.NEAR_COPY_PROBES, limit, np.inf) < limit)
    return bool(found_at_once * step / job.k > costs.LEAST_NEAR_COPY_SHARE)
