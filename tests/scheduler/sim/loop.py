"""An event loop on virtual time, in which a group of tasks can be frozen or killed at any await."""

import asyncio
import contextvars

from treadle.scheduler.clock import Clock

EPOCH = 1_800_000_000
_PROCESS = contextvars.ContextVar("process", default=None)


class VirtualLoop(asyncio.BaseEventLoop):
    """Where a real loop would sleep, this one moves its clock."""

    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._selector = self
        self._turns_at_once = 0
        self.set_task_factory(_make_task)

    def time(self):
        return self._now

    def select(self, timeout):
        assert timeout is not None, "every task waits for another"
        self._turns_at_once = 0 if timeout else self._turns_at_once + 1
        if self._turns_at_once > 20_000:
            self._turns_at_once = 0
            raise AssertionError(f"at {self._now:.3f} s, some task spins without waiting")
        self._now += timeout

    def call_soon(self, callback, *args, context=None):
        step = _Step(callback, args)
        step.handle = super().call_soon(step, context=context)
        return step.handle

    def call_at(self, when, callback, *args, context=None):
        step = _Step(callback, args)
        # A real clock moves on by itself, however short the wait.
        step.handle = super().call_at(max(when, self._now + 1e-6), step, context=context)
        return step.handle

    def run_in_executor(self, executor, function, *args):
        async def call():
            return function(*args)

        return self.create_task(call())

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass


class _Step:
    """What the loop runs between two awaits."""

    __slots__ = ("args", "callback", "handle")

    def __init__(self, callback, args):
        self.callback, self.args = callback, args

    def __call__(self):
        if process := _PROCESS.get():
            process.before_step()
            if process.parked is not None:
                process.parked.append((self, contextvars.copy_context()))
                return
        self.callback(*self.args)


def _make_task(loop, coroutine, **options):
    task = asyncio.Task(coroutine, loop=loop, **options)
    if process := _PROCESS.get():
        process.tasks[task] = None
        task.add_done_callback(process.tasks.pop, context=contextvars.Context())
    return task


class Process:
    """Some tasks that share a fate."""

    def __init__(self):
        self.tasks = {}
        self.parked = None
        self.dead = False
        self._fuse = None

    def start(self, coroutine):
        context = contextvars.Context()
        context.run(_PROCESS.set, self)
        return context.run(asyncio.create_task, coroutine)

    def after_steps(self, steps, action):
        self._fuse = [steps, action]

    def before_step(self):
        if self._fuse:
            self._fuse[0] -= 1
            if self._fuse[0] < 0:
                action, self._fuse = self._fuse[1], None
                action()

    def freeze(self, seconds):
        if self.parked is None and not self.dead:
            self.parked = []
            later(seconds, self._thaw)

    def _thaw(self):
        parked, self.parked = self.parked or [], None
        for step, context in parked:
            if not step.handle.cancelled():
                context.run(step)

    def kill(self):
        """From now on its link carries nothing, so the clean-up that cancelling starts is seen by nobody."""
        self.dead, self._fuse = True, None
        later(0, self._bury)

    def _bury(self):
        self._thaw()
        for task in list(self.tasks):
            task.cancel()


def later(seconds, callback, *args):
    """Call back outside any process."""
    asyncio.get_running_loop().call_later(seconds, callback, *args, context=contextvars.Context())


def now():
    return asyncio.get_running_loop().time()


class Machine:
    """Its wall clock outlives its processes."""

    def __init__(self):
        self.wrong_by = self.busy = 0.0

    def wall(self):
        return EPOCH + now() + self.wrong_by


class VirtualClock(Clock):
    def __init__(self, machine):
        self.wall, self.steady = machine.wall, now
        self.busy = lambda: machine.busy
        super().__init__()


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)
