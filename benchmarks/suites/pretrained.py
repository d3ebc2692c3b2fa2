"""`AutoClassifier(pretrained=...)` beside the default and a DINOv2 probe. Takes half an hour."""

from dataclasses import replace
from functools import partial

import morphora as mo
from benchmarks.baselines import Probe
from benchmarks.classification import blood, breast, follow, ours, radiology, retina, virus
from benchmarks.measure import Row
from morphora.images.decoded import decoded_once


def rows(protocol, probe=None):
    # So that the network sees each file once, and not once for each fold.
    with decoded_once(protocol.images) as images:
        method = ours(partial(mo.AutoClassifier, pretrained="facebook/dinov2-small"))
        found = follow(replace(protocol, images=images), method)
    others = {"default": follow(protocol, ours())} | (
        {"probe": follow(protocol, probe)} if probe else {}
    )
    for figure in protocol.figures:
        best = max(each.figure(figure) for each in others.values())
        yield Row(
            f"{protocol.name}: {figure}",
            found.text(figure),
            "; ".join(f"{name} {each.text(figure)}" for name, each in others.items()),
            target="no worse",
            met=bool(best - found.figure(figure) <= found.resampled(figure).std()),
        )


def run():
    probe = Probe()
    for load in (blood, breast, retina, virus, radiology):
        yield from rows(load(), probe)
