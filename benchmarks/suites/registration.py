"""Registration with default settings beside greedy and SimpleITK's demons, on one thread."""

import csv
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

import morphora as mo
from benchmarks import raw_pairs
from benchmarks.measure import Row, cpu_seconds, data_folder, duration
from benchmarks.pairs import Case, demons, greedy

_REPEATS = 3
PEERS = {
    "fast demons": partial(demons, "FastSymmetricForces"),
    "diffeomorphic demons": partial(demons, "Diffeomorphic"),
    "greedy": greedy,
}
# Our settings, the peer, the least speed-up, and a bound on the residual if not the peer's.
DIGITS = [
    ({"deformation": "small"}, "fast demons", 50, None),
    ({}, "diffeomorphic demons", 10, None),
    ({"deformation": "geodesic", "kernel_width": 3}, "diffeomorphic demons", 1, 0.15),
]


def ours(movings: np.ndarray, fixeds: np.ndarray, **settings: object) -> list[np.ndarray]:
    return [result.displacement for result in mo.register_many(movings, fixeds, **settings)]


def measured(tool: Callable, name: str, repeats: int) -> tuple[float, float, int]:
    """Return seconds a pair, quality and folded pairs, after one pair to warm up."""
    case = Case.load(name)
    tool(case.moving[:1], case.fixed[:1])
    seconds, displacements = cpu_seconds(lambda: tool(case.moving, case.fixed), repeats)
    return seconds / len(case.moving), *case.score(displacements)


@cache
def of_peer(peer: str, name: str) -> tuple[float, float, int]:
    repeats = _REPEATS if name == "digits" else 1
    return measured(lambda *stacks: list(map(PEERS[peer], *stacks)), name, repeats)


@cache
def of_ours(name: str, **settings: object) -> tuple[float, float, int]:
    return measured(partial(ours, **settings), name, _REPEATS)


def summary(name: str, seconds: float, quality: float, folded: int) -> str:
    measure = "residual" if name == "digits" else "Dice"
    return f"{duration(seconds)}, {measure} {quality:.3f}, {folded} folded"


def digits() -> Iterator[Row]:
    for settings, peer, speed_up, bound in DIGITS:
        own, theirs = of_ours("digits", **settings), of_peer(peer, "digits")
        deformation, ratio = settings.get("deformation", "stationary"), theirs[0] / own[0]
        is_good = own[1] <= (bound or theirs[1]) and (deformation == "small" or own[2] == 0)
        yield Row(
            f"digits, {deformation}",
            summary("digits", *own),
            f"{peer}: {summary('digits', *theirs)}",
            ratio,
            f"{speed_up}×, " + (f"residual {bound}" if bound else "as accurate"),
            ratio >= speed_up and is_good,
        )


def volumes() -> Iterator[Row]:
    for name in raw_pairs.CASES:
        own = of_ours(name)
        peers = {peer: of_peer(peer, name) for peer in ("diffeomorphic demons", "greedy")}
        ratio = min(seconds for seconds, _, _ in peers.values()) / own[0]
        is_good = own[1] >= max(dice for _, dice, _ in peers.values()) and own[2] == 0
        theirs = "; ".join(f"{peer}: {summary(name, *found)}" for peer, found in peers.items())
        yield Row(
            name, summary(name, *own), theirs, ratio, "5×, as accurate", ratio >= 5 and is_good
        )


def many_pairs() -> Iterator[Row]:
    for name, load in (raw_pairs.CASES | {"brain slices": raw_pairs.brain_slices}).items():
        case = load()
        own = case.score(ours(case.moving, case.fixed))
        theirs = case.score(list(map(greedy, case.moving, case.fixed)))
        found = [f"Dice {dice:.3f}, {folded} folded" for dice, folded in (own, theirs)]
        work, is_met = f"{name}, {len(case.moving)} raw pairs", own[0] >= theirs[0]
        yield Row(work, found[0], f"greedy: {found[1]}", target="as accurate", met=is_met)


def landmarks(path: Path) -> np.ndarray:
    return np.loadtxt(path, delimiter=",", skiprows=1)


def histology() -> Iterator[Row]:
    folder, errors, seconds = data_folder() / "histology", [], []
    with (folder / "pairs.csv").open() as file:
        for row in csv.DictReader(file):
            images = [mo.read_image(folder / row[role]) for role in ("moving", "fixed")]
            moving, fixed = (
                landmarks(folder / row[f"{role}_points"]) for role in ("moving", "fixed")
            )
            spent, result = cpu_seconds(partial(mo.register, *images), 2)
            errors.append(
                np.median(np.linalg.norm(result.points_to_moving(fixed) - moving, axis=1))
            )
            seconds.append(spent)
    ours = f"{duration(np.mean(seconds))}, landmarks {np.mean(errors):.2f} pixels apart"
    yield Row("histology", ours, target="5.5 pixels", met=bool(np.mean(errors) <= 5.5))


def run() -> Iterator[Row]:
    for part in digits, volumes, many_pairs, histology:
        yield from part()
