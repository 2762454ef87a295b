"""Greedy matching in a graph, vectorised: it chooses which edges of a mesh collapse."""

import numpy as np

_ROUNDS = 3


def cheapest_pairs(
    first: np.ndarray, second: np.ndarray, cost: np.ndarray, nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Find edges that share no node, the cheapest first. Each round takes those that are the cheapest at both ends.

    Args:
        first: (E,) the node at one end of each edge.
        second: (E,) the node at its other end.
        cost: (E,) which must not tie between edges that share a node.
        nodes: The number of nodes.

    Returns:
        `first` and `second` of the chosen edges.
    """
    free = np.ones(nodes, bool)
    chosen_first = []
    chosen_second = []
    for _ in range(_ROUNDS):
        cheapest = np.full(nodes, np.inf)
        np.minimum.at(cheapest, first, cost)
        np.minimum.at(cheapest, second, cost)
        chosen = (cheapest[first] == cost) & (cheapest[second] == cost)
        chosen_first.append(first[chosen])
        chosen_second.append(second[chosen])
        free[first[chosen]] = False
        free[second[chosen]] = False

        remaining = free[first] & free[second]
        first = first[remaining]
        second = second[remaining]
        cost = cost[remaining]
    return np.concatenate(chosen_first), np.concatenate(chosen_second)
