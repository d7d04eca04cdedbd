"""The cluster where a rollout ends or stands still, for the map."""

from dataclasses import replace

from podfit.model.snapshot import Snapshot
from podfit.questions.rollout.outlook import Outlook
from podfit.questions.rollout.starts import Starts
from podfit.questions.rollout.world import World
from podfit.views.frames.placements import scene_after
from podfit.views.nodes.scene import Scene


def scene_of(before: Snapshot, applied: Snapshot, outlook: Outlook, starts: Starts) -> Scene:
    """Returns the run in which the most rollouts stall. If none does, pods that may not start come first."""
    ending = min(outlook.endings, key=lambda each: sum(each.done), default=None)
    if starts.plan and (ending is None or all(ending.done)):
        unplaced = [pod for pod in starts.pods if pod not in starts.plan.placed]
        if unplaced or ending is None:
            return scene_after(applied, starts.plan.steps, unplaced)
    if ending is None:
        return scene_after(before, (), before.pending, word="pending")
    stage, world = outlook.stage, World(outlook.stage)
    for event in ending.events:
        world.happen(event)
    steps = {event.step.pod: event.step for event in ending.events if event.step}
    gone = {pod for event in ending.events for pod in event.delete if pod not in world.existing}
    pods = {
        pod.name: pod
        for pod in stage.snapshot.pods.values()
        if pod in world.existing or not (pod in world.owner or pod in gone)
    }
    # The stage took the allocations from the claims of the old pods.
    held = {key for pod in pods.values() if pod.node for key in pod.claims} & before.claims.keys()
    claims = {**stage.snapshot.claims, **{key: before.claims[key] for key in held}}
    return scene_after(
        replace(stage.snapshot, pods=pods, claims=claims),
        [step for pod, step in steps.items() if world.node_of(pod)],
        [pod for pod, node in world.existing.items() if not node and pod in world.owner],
        before=before,
        departures={pod.name: pod.node for pod in before.pods.values() if pod in gone and pod.node},
    )
