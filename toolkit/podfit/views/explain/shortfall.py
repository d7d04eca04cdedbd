"""Words a shortfall, with its arithmetic."""

import numpy as np

from podfit.model.quantity import format_amount
from podfit.model.words import counted, verb
from podfit.solve.bounds.shortfall import Shortfall
from podfit.solve.core.problem import Problem
from podfit.solve.core.scores import dot
from podfit.views.explain.obstacles import nodes_in_words
from podfit.views.explain.stranded import workloads_in_words


def shortfall_sentence(problem: Problem, shortfall: Shortfall) -> str:
    """Returns a sentence like `The 9 pods need 36 cpu in all, and the 2 nodes have 32 free: 4 short.`"""
    pods = [pod for k in np.flatnonzero(shortfall.demand).tolist() for pod in problem.classes[k]]
    nodes = [problem.snapshot.nodes[index] for index in np.flatnonzero(shortfall.nodes).tolist()]
    is_everyone = len(pods) == len(problem.class_of)
    who = f"The {counted(len(pods), 'pod')}" if is_everyone else workloads_in_words(pods)
    if not shortfall.nodes.all():
        where = f"can go only to {nodes_in_words(nodes)}, which {verb(len(nodes), 'has', 'have')}"
    else:
        where = verb(len(nodes), "the node has", f"the {len(nodes):,} nodes have")
    need, supply = _amounts(shortfall, dot(shortfall.demand, problem.sizes))
    return f"{who} {need}, and {where} {supply}."


def _amounts(shortfall: Shortfall, needed: int) -> tuple[str, str]:
    name, is_resource, _, _, room, size = shortfall
    if not is_resource:
        return f"are limited by {name}", f"room for {room:,} of them"
    if size:
        return f"each need at least {format_amount(name, size)} {name}", f"room for {room:,} of that size"
    asked, free, short = (format_amount(name, amount) for amount in (needed, room, needed - room))
    return f"need {asked} {'pod slots' if name == 'pods' else name} in all", f"{free} free: {short} short"
