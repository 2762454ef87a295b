"""Defaults: from the flags that were given to a whole Config."""

import math
from collections.abc import Mapping

import jax

import mjxsim
from mjxsim.tasks import find_task
from render.common import devices
from render.common.cache import cache_compiled_programs
from render.common.errors import UserError
from train.algorithms import OFF_POLICY, ON_POLICY
from train.config import FIELDS, Config, LearnerConfig, Settings, WorldConfig, checked_settings, flag_of, is_pickled
from train.runs import paths
from train.runs.objects import NO_OBJECTS, Objects, separate

_HORIZONS_PER_EPISODE = 4  # the discount's horizon is 1 / (1 - gamma) steps
_MIN_GAMMA = 0.7
_WORLDS_PER_GPU = 1024
_REPLAY_SAVING = 6  # a learner that reuses its steps takes this many times fewer
_MIN_REPLAY_STEPS = 4096

# Keypoints give positions from the start, and any other encoder must first learn to. So where defaults were tuned for
# keypoints, it gets more steps at a lower rate.
_OTHER_ENCODER_STEPS = 4
_OTHER_ENCODER_RATE = 1e-3

# What each learner changes of Config's defaults, which are PPO's.
_LEARNER_DEFAULTS: dict[str, Settings] = {
    "a2c": {"worlds": 16, "epochs": 1, "minibatches": 1, "learning_rate": 1e-3},
    "reinforce": {"worlds": 16, "epochs": 1, "minibatches": 1, "learning_rate": 7e-4},
    **{algo: {"worlds": 16, "learning_rate": 2e-3} for algo in OFF_POLICY},
}

# A minibatch holds whole rollouts, and memory is learned only across one.
_MEMORY_DEFAULTS: Settings = {"worlds": 32, "rollout": 16, "minibatches": 4}

_WITHOUT_TEACHER = "without_teacher"  # in a task's `training`: for PPO, if it has a teacher by default and that is off
_REAL = "real"  # in a task's `training`: for its own learner, with the option real=true
_NETWORK_FLAGS = ("network", "freeze", "memory", "image_size", "normalize", "frame_stack", "critics", "atoms")


def configure(flags: Settings, objects: Objects = NO_OBJECTS) -> Config:
    """Build a new run's config: the flags, over the defaults of the task and the learner, over Config's own."""
    defaults = _of_task_and_learner(flags, objects)
    defaults |= _for_the_network(defaults, flags)
    if "worlds" not in flags:
        defaults |= _scale_to_devices(defaults["worlds"], defaults["steps"], defaults["algo"])
        defaults["worlds"] = shared_evenly(defaults["worlds"], scenes=1 + len(flags.get("other_scenes", ())))
    chosen = defaults | flags
    if chosen["memory"] == "gru" and "minibatches" not in flags:
        mesh = devices.mesh_for(chosen["worlds"])
        chosen["minibatches"] = math.gcd(chosen["minibatches"], chosen["worlds"] // (mesh.size if mesh else 1))
    return Config.of(**paths.absolute(chosen))


def configure_task(task: str | mjxsim.Task, flags: Mapping[str, object]) -> tuple[Config, Objects]:
    """Configure a task by its defaults, `scene`, `physics` and `option`. Also returns any of those that are objects."""
    settings, given = separate({**flags, "task": task})
    settings = checked_settings(settings)
    options = settings.pop("option", ())
    config = configure(settings, given)
    if config.world.other_scenes:
        raise UserError("only a run trains or is scored in several scenes; give --scene one at a time")
    cache_compiled_programs()
    return config.replace(option=(*config.world.option, *options)), given


def _of_task_and_learner(flags: Settings, objects: Objects) -> Settings:
    """Return a default for every field."""
    task_name = flags.get("task", WorldConfig.task)
    of_task, by_learner = _task_defaults(task_name, objects.get("task") or find_task(task_name))
    if "task" in objects:  # it has been constructed already
        of_task.pop("option", None)
    tuned_for: str = of_task.get("algo", LearnerConfig.algo)
    if _is_real(flags, objects) and flags.get("teacher") != 0:
        tuned_for = by_learner.get(_REAL, {}).get("algo", tuned_for)
    is_for_ppo = any(_reads("ppo", name) and not _reads(tuned_for, name) for name in flags)
    algo: str = flags.get("algo", "ppo" if is_for_ppo else tuned_for)
    _refuse_unread(flags, algo)

    defaults = Config.of().flags
    if (of_task | flags).get("memory") == "gru":
        defaults |= _MEMORY_DEFAULTS
    # A task's defaults come before a learner's only if they were tuned for that learner.
    of_learner = _LEARNER_DEFAULTS.get(algo, {})
    if algo == tuned_for:
        defaults |= of_learner | of_task
    else:
        defaults |= {name: value for name, value in of_task.items() if _reads(algo, name)} | of_learner
    is_in_ppo_steps = tuned_for not in OFF_POLICY or "ppo" in by_learner
    if algo in OFF_POLICY and is_in_ppo_steps:
        steps = defaults["steps"]
        defaults["steps"] = max(math.ceil(steps / _REPLAY_SAVING), min(steps, _MIN_REPLAY_STEPS))
    defaults |= by_learner.get(algo, {})
    if flags.get("teacher") == 0:
        defaults |= by_learner.get(_WITHOUT_TEACHER, {})
    if algo == tuned_for and flags.get("teacher") != 0 and _is_real(flags, objects):
        defaults |= by_learner.get(_REAL, {})
    return defaults | {"algo": algo}


def _is_real(flags: Settings, objects: Objects) -> bool:
    """Tell whether the task has joint targets, by `real=true` or by themselves."""
    options = dict(option.lower().partition("=")[::2] for option in flags.get("option", ()))
    by_option = options.get("joint_targets", options.get("real")) in ("true", "1")
    return by_option or bool(getattr(objects.get("task"), "real", False))


def _for_the_network(defaults: Settings, flags: Settings) -> Settings:
    """Return the defaults that follow from the choice of networks."""
    chosen = defaults | flags
    changes: Settings = {}
    if defaults["network"] == "keypoints" and chosen["network"] != "keypoints":
        changes["steps"] = defaults["steps"] * _OTHER_ENCODER_STEPS
        changes["learning_rate"] = min(defaults["learning_rate"], _OTHER_ENCODER_RATE)
    if chosen["network"] != defaults["network"]:  # Tiny pictures suit only the encoder that they were chosen for.
        changes["image_size"] = 0
    if chosen["atoms"]:
        changes["critics"] = "mean"
    return changes


def inherited(earlier: Config, flags: Settings) -> Settings:
    """Take from the run in `--init` the learner, the network and, unless the new run has one, the task."""
    stored = earlier.flags
    algo = flags.get("algo", earlier.learner.algo)
    names = ["algo", *_NETWORK_FLAGS]
    if "task" not in flags:
        names += ["task", "scene", "other_scenes", "option", "teacher"]
    if flags.get("network", stored["network"]) != stored["network"]:
        names.remove("freeze")
    return {name: stored[name] for name in names if _reads(algo, name) and _reads(stored["algo"], name)}


def resumed(config: Config, flags: Settings) -> Config:
    """Configure a resumed run. Flags may repeat it, add steps, or say where its files are; those are compared later."""
    stored = config.flags
    flags = paths.absolute(flags)
    if flags.get("physics") == "auto":  # The run keeps the engine that it got.
        flags["physics"] = config.world.physics
    if flags.get("steps", config.learner.steps) < config.learner.steps:
        raise UserError(
            f"--steps counts all of a run's steps, so it cannot fall below the {config.learner.steps} that it has"
        )
    if len((stored | flags)["other_scenes"]) != len(stored["other_scenes"]):
        raise UserError(f"--scene must name as many scenes as the run began with, {len(config.world.each_scene)}")
    free = {"scene", "other_scenes", "steps", "stop_at", *vars(config.output)}
    free |= paths.files(stored).keys() & paths.files(flags).keys()
    for name in ("task", "network"):
        if name in flags and is_pickled(stored[name]):
            free.add(name)
        if paths.class_name(flags.get(name, "")) != paths.class_name(stored[name]):
            free.discard(name)
    for name, value in flags.items():
        if value != stored[name] and name not in free:
            raise UserError(f"{flag_of(name)} was {stored[name]!r} when the run began, and cannot change")
    paths.require_present(stored | flags, ("task", "scene", "network", "data"))
    if flags.get("steps", config.learner.steps) > config.learner.steps:  # The user wants those, learned or not.
        flags.setdefault("stop_at", 0.0)
    return config.replace(**flags)


def _task_defaults(name: str, task: mjxsim.Task | type[mjxsim.Task]) -> tuple[Settings, dict[str, Settings]]:
    """Read the task's `training`, over a discount that suits its episodes, and its dicts for single learners."""
    defaults: Settings = {}
    max_steps = getattr(task, "max_steps", None)
    if isinstance(max_steps, int) and max_steps > 0:
        gamma = round(1 - _HORIZONS_PER_EPISODE / max_steps, 3)
        defaults["gamma"] = min(max(gamma, _MIN_GAMMA), LearnerConfig.gamma)
    learners = task.training.keys() & {*ON_POLICY, *OFF_POLICY, _WITHOUT_TEACHER, _REAL}
    try:
        defaults |= checked_settings({key: value for key, value in task.training.items() if key not in learners})
        return defaults, {learner: checked_settings(dict(task.training[learner])) for learner in learners}
    except (ValueError, TypeError) as error:
        raise UserError(f"{name}: in `training`, {error}") from None


def _reads(algo: str, name: str) -> bool:
    return name in FIELDS and algo in FIELDS[name].metadata["algos"]


def _refuse_unread(flags: Settings, algo: str) -> None:
    """Refuse a flag that would have no effect. An unknown `algo` is left for Config to refuse."""
    unread = sorted(name for name in flags if not _reads(algo, name))
    if unread and algo in (*ON_POLICY, *OFF_POLICY):
        raise UserError(f"{flag_of(unread[0])} has no effect with --algo {algo}; leave it out")
    if "slice_length" in flags and flags.get("sampler") != "slices":
        raise UserError("--slice-length has no effect without --sampler slices")
    if "capacity" in flags and flags.get("data"):
        raise UserError("--capacity has no effect with --data, all of which is used")


def _scale_to_devices(worlds: int, steps: int, algo: str) -> Settings:
    """Return enough worlds to keep every device busy, and enough steps for the same number of updates."""
    on_cpu = jax.default_backend() == "cpu"
    if on_cpu and jax.process_count() == 1:
        return {}
    per_device = math.ceil(worlds / jax.device_count())
    if not on_cpu and algo not in OFF_POLICY:
        per_device = max(per_device, _WORLDS_PER_GPU)
    total = per_device * jax.device_count()
    return {"worlds": total, "steps": steps * total // worlds}


def shared_evenly(worlds: int, scenes: int) -> int:
    """Round worlds up, until each scene has as many on each device."""
    unit = scenes * jax.device_count() if scenes > 1 else 1
    return math.ceil(worlds / unit) * unit
