"""The condition `configs`: each configuration of an autotuned Triton kernel gets a trial of its own.

Tuning hides faults twice over. Only the winner's result is seen, though another may win on the next GPU. And the
winner runs on memory that the losers have written, or that `reset_to_zero` has cleared. So a trial leaves the tuner
only one configuration. It then has nothing to tune, and launches once, with its usual hooks and heuristics.
"""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import interpreter
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError

from kerncheck.framework.model.conditions import Condition, Stress

from .patching import replaced

_ALL_UP_TO = 8  # configurations of one launch; of more, a sample is tried
_RUN, _PATCH_CORE = Autotuner.run, interpreter._patch_lang_core  # noqa: SLF001


class _StaticAssertionError(AssertionError):
    """The interpreter has met a `tl.static_assert` that does not hold."""


class _PassedOver(Exception):
    """A configuration cannot be built, for a reason that the tuner forgives."""


_FORGIVEN = {
    OutOfResources: "needs more than this GPU has",
    PTXASError: "is refused by ptxas",
    CompileTimeAssertionFailure: "fails a static_assert",
    _StaticAssertionError: "fails a static_assert",
}


@contextmanager
def forcing_configurations(stress: Stress, interprets: bool = False) -> Iterator[list[str]]:
    """In a plain run, tell `stress` the configurations of each autotuned launch. In the trial of one, force it.

    `interprets` says that kernels run in the interpreter, although they were not defined under TRITON_INTERPRET.
    It gives a list, which gains a sentence for each configuration that a tuner has chosen in a plain run.
    """
    choices: list[str] = []

    def run(tuner: Any, /, *arguments: Any, **named: Any) -> Any:
        if len(tuner.configs) == 1:
            return _RUN(tuner, *arguments, **named)
        launch = _TunedLaunch(tuner, arguments, named, interprets)
        result = launch.run(stress)
        if not stress.trial and (choice := launch.choice) not in choices:
            choices.append(choice)
        return result

    with replaced({(Autotuner, "run"): run, (interpreter, "_patch_lang_core"): _patch_core}):
        yield choices


class _TunedLaunch:
    """One launch of a kernel that has several configurations."""

    def __init__(self, tuner: Any, arguments: Sequence[Any], named: Mapping[str, Any], interprets: bool) -> None:
        self._tuner, self._arguments, self._named = tuner, arguments, named
        self._name = tuner.base_fn.__name__
        self._is_interpreted = interprets or _is_interpreted(tuner)

    def run(self, stress: Stress) -> Any:
        if stress.condition is Condition.CONFIGS:
            for config in self._allowed():
                if self._meets(stress, config):
                    try:
                        return self._run_with(config)
                    except _PassedOver as reason:
                        stress.cannot_meet(Condition.CONFIGS, f"a configuration of {self._name} {reason}")
        result = self._run_first() if self._is_interpreted else _RUN(self._tuner, *self._arguments, **self._named)
        if stress.wants(Condition.CONFIGS):
            allowed = self._allowed()
            sample = [allowed[index] for index in sample_of([self._settings(config) for config in allowed])]
            for config in [self._tuner.best_config, *sample]:
                self._meets(stress, config)
        return result

    @property
    def choice(self) -> str:
        return f"The tuner of {self._name} chose {self._described(self._tuner.best_config)}."

    def _allowed(self) -> list[Any]:
        """The configurations that the kernel's own pruning leaves for these arguments."""
        self._tuner.nargs = dict(zip(self._tuner.arg_names, self._arguments, strict=False))
        try:
            return list(self._tuner.prune_configs(dict(self._named)))
        finally:
            self._tuner.nargs = None

    def _settings(self, config: Any) -> dict[str, Any]:
        """Those that make a difference. The interpreter ignores options such as `num_warps`."""
        settings: dict[str, Any] = config.all_kwargs()
        if self._is_interpreted:
            return {name: value for name, value in settings.items() if name in self._tuner.arg_names}
        return settings

    def _described(self, config: Any) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._settings(config).items()) or "no settings"

    def _meets(self, stress: Stress, config: Any) -> bool:
        """A trial goes by names, since a case may define its kernel anew, and pruning may make new configurations."""
        words = f"{self._name} runs untuned, with {self._described(config)}"
        return stress.meets(Condition.CONFIGS, words, variant=(self._tuner.base_fn.__module__, words))

    def _run_first(self) -> Any:
        """The interpreter has no times to go by, so the first configuration that can be built wins."""
        *others, last = self._allowed()
        for config in others:
            with suppress(_PassedOver):
                return self._run_with(config)
        return self._launch(last)

    def _run_with(self, config: Any) -> Any:
        """Raises _PassedOver."""
        try:
            return self._launch(config)
        except Exception as error:
            if reason := _why_forgiven(error):
                raise _PassedOver(reason) from None
            raise

    def _launch(self, config: Any) -> Any:
        with replaced({(self._tuner, "configs"): [config]}):
            return _RUN(self._tuner, *self._arguments, **self._named)


def sample_of(configurations: Sequence[Mapping[str, Any]]) -> list[int]:
    """The positions of those to try: all of a few, and of many, enough to show each of their `_traits`."""
    distinct = {str(settings): index for index, settings in enumerate(configurations)}
    if len(distinct) <= _ALL_UP_TO:
        return list(distinct.values())
    unseen = {index: _traits(configurations[index]) for index in distinct.values()}
    chosen = []
    while any(unseen.values()):
        chosen.append(richest := max(unseen, key=lambda index: len(unseen[index])))
        unseen = {index: traits - unseen[richest] for index, traits in unseen.items()}
    return sorted(chosen)


def _traits(settings: Mapping[str, Any]) -> set[Hashable]:
    """Each value, and which of two numbers is larger, since to confuse two sizes is harmless while they are equal."""
    numbers = [name for name, value in settings.items() if type(value) is int]
    orders = {(a, ">", b) for a, b in itertools.permutations(numbers, 2) if settings[a] > settings[b]}
    return {*((name, "=", str(value)) for name, value in settings.items()), *orders}


def _is_interpreted(kernel: Any) -> bool:
    """Whether there is an interpreted function beneath its decorators."""
    return isinstance(kernel, interpreter.InterpretedFunction) or (hasattr(kernel, "fn") and _is_interpreted(kernel.fn))


def _why_forgiven(error: BaseException | None) -> str | None:
    if error is None:
        return None
    return _FORGIVEN.get(type(error)) or _why_forgiven(error.__cause__)


def _patch_core(language: Any, scope: Any) -> None:
    """The interpreter's `static_assert` is a plain assert, which could not be told from any other."""
    _PATCH_CORE(language, scope)
    scope.set_attr(language, "static_assert", _static_assert)


def _static_assert(cond: Any, msg: str = "") -> None:
    if not cond:
        raise _StaticAssertionError(msg)
