"""Changes, sorted by when and where they are made."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from rayfleet._rollout import actions as do
from rayfleet._rollout.actions import Action
from rayfleet._rollout.values import Change, Disruption, Phase, Stage

Starts = Mapping[str, Sequence[Action]]


class Staged:
    """With a journal, the hosts keep what the actions replace."""

    def __init__(self, changes: Sequence[Change], journal: str | None) -> None:
        self._changes, self._journal = changes, journal
        self._staged: dict[Stage, dict[str, list[Change]]] = defaultdict(lambda: defaultdict(list))
        for change in changes:
            self._staged[change.stage][change.host].append(change)
        self.restarting = self.reach(Disruption.NODE)

    def reach(self, disruption: Disruption) -> set[str]:
        return {change.host for change in self._changes if change.disruption >= disruption}

    def only(self, disruption: Disruption) -> set[str]:
        return {change.host for change in self._changes if change.disruption is disruption}

    def hosts(self, stage: Stage) -> list[str]:
        return list(self._staged[stage])

    def phase(self, title: str, *stages: Stage) -> Phase:
        names = dict.fromkeys(name for stage in stages for name in self.hosts(stage))
        work = {name: self._actions(name, *stages) for name in names}
        reasons = {name: self._reasons(name, *stages) for name in names}
        return Phase(title, work, reasons)

    def turn(self, title: str, names: Collection[str], starts: Starts) -> Phase:
        work, reasons = {}, {}
        for name in names:
            actions = [
                *self._actions(name, Stage.SWITCH),
                *starts.get(name, ()),
                *self._actions(name, Stage.FOLLOW),
            ]
            if actions:
                work[name], reasons[name] = actions, self._reasons(name, Stage.SWITCH, Stage.FOLLOW)
        return Phase(title, work, reasons)

    def _of(self, name: str, stages: Iterable[Stage]) -> list[Change]:
        return [change for stage in stages for change in self._staged[stage].get(name, ())]

    def _reasons(self, name: str, *stages: Stage) -> list[str]:
        return list(dict.fromkeys(c.reason for c in self._of(name, stages) if c.reason))

    def _actions(self, name: str, *stages: Stage) -> list[Action]:
        actions = [
            replace(action, journal=self._journal)
            if isinstance(action, do.Undoable) and change.stage in (Stage.ADMIT, Stage.SWITCH)
            else action
            for change in self._of(name, stages)
            for action in change.actions
        ]
        return [
            action for place, action in enumerate(actions) if action not in actions[place + 1 :]
        ]
