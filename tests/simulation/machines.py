"""A machine: the real node runtime and the real keeper, each of which can be killed."""

from msgspec.structs import replace

from covey_node.keeper.server import Keeper
from covey_node.runtime import ending, lifecycle
from covey_node.runtime.node import Node
from covey_schemas.errors import CoveyError
from covey_schemas.senders import Role, Sender
from tests.simulation.clock import Event
from tests.simulation.driver import SimulatedDriver
from tests.simulation.kernel import CLIENT, LISTENER, SIGNALS, File, Kernel, Killed, Socket


class Asleep(BaseException):
    """The keeper has come to its poll."""


class SteppedKeeper(Keeper):
    """Its loop holds nothing between turns, so it can be left at the poll and entered again."""

    def _wait(self, seconds):
        raise Asleep(seconds)

    def turn(self):
        """Return how long it sleeps, or None if it has exited."""
        super()._wait(0)
        try:
            self.run()
        except Asleep as asleep:
            return asleep.args[0]
        return None

    @property
    def socket(self):
        return self._client


class Machine(Kernel):
    def __init__(self, world, offer, ends=None):
        super().__init__(world, offer.node)
        self.offer, self.ends = offer, ends
        """When it is switched off, which it knows. It then comes back, to stay."""
        if ends:
            self.after(ends, self._switch_off)
        self.folder = File(self.disk, offer.node)
        self.node = self.keeper = self.connection = None
        self.cut_off_until = 0
        self._socket = self._session = self._keeper_due = None
        self.after(world.random.uniform(0, 1), self.start_runtime)

    def start_runtime(self):
        if self.node is None:
            login = f"{Sender(self.name, Role.NODE, self.name).login}@" * self.world.verified
            offer = replace(self.offer, ends_in=self.ends and self.ends - self.world.clock.now)
            self.node = Node(f"amqp://{login}simulated", self.folder, offer, None, {})
            self.start_task(self._serve(self.node))

    def _switch_off(self):
        self.world.story.note(f"{self.name} reaches its end")
        self.world.tally["nodes that end"] += 1
        self.world.auditor.something_happened()
        self.ends = None
        self.reboot(5)

    async def _wind_down(self, node):
        await ending.wind_down(self.name, node.keeper, node.ends)
        node.refuse_work()

    def kill_runtime(self, seconds, broker_learns=0.0):
        self.node = self._session = None
        while self.tasks:
            self.tasks.pop().cancel()
        if self.connection is not None:
            self.connection.drop(broker_learns=broker_learns)
            self.connection = None
        if self._socket is not None:
            self._socket.close()
        self.after(seconds, self.start_runtime)

    def kill_keeper(self):
        for socket in (*self.callers, self.keeper and self.keeper.socket):
            if socket is not None:
                socket.close()
        self.keeper, self.zombies, self.callers = None, [], []
        for process in self.processes.values():
            process.orphaned = True

    def reboot(self, seconds):
        self.kill_runtime(seconds, broker_learns=self.world.random.uniform(0, 10))
        self.kill_keeper()
        self.boot()

    def cut_off(self, seconds):
        self.cut_off_until = self.world.clock.now + seconds
        if self.connection is not None:
            self.connection.drop(*(self.world.random.uniform(0, min(seconds, 10)) for _ in "ab"))

    async def _serve(self, node):
        await node.keeper.attach()
        self._connect(node)
        if node.ends is not None:
            self.start_task(self._wind_down(node))
        await lifecycle._follow_keeper(node, Event())

    def _connect(self, node):
        if node is not self.node:
            return
        if self.world.clock.now >= self.cut_off_until:
            self.connection = self.world.broker.connect(self.name, self._lost)
        if self.connection is None:
            self.after(max(1, self.cut_off_until - self.world.clock.now), self._connect, node)
        else:
            self._session = self.start_task(self._converse(node, self.connection))

    async def _converse(self, node, connection):
        deliver = connection.deliver
        connection.deliver = lambda *arguments: deliver(self.run, *arguments)
        try:
            await node.session(connection)
        except CoveyError:
            # Its name is still taken. It tries again, or its supervisor starts it again.
            connection.drop()

    def _lost(self, connection):
        if connection is self.connection:
            self.run(self._session.cancel)
            self.connection = None
            self.after(self.world.random.uniform(0, 1), self._connect, self.node)

    def start_keeper(self):
        if self.keeper is None:
            try:
                self.keeper = SteppedKeeper(self.folder, SimulatedDriver(self))
            except Killed:
                self.kill_keeper()

    async def call_keeper(self):
        if self.keeper is None:
            raise ConnectionRefusedError
        self._socket = Socket(self)
        self.callers.append(self._socket)
        self.wake_keeper()
        return self._socket, self._socket

    def ready(self):
        socket = self.keeper.socket
        readable = socket is not None and (socket.requests or socket.closed)
        return (
            [SIGNALS] * bool(self.zombies)
            + [CLIENT] * bool(readable)
            + [LISTENER] * bool(self.callers)
        )

    def wake_keeper(self, seconds=None):
        seconds = self.world.hop() if seconds is None else seconds
        due = self.world.clock.now + seconds
        if self._keeper_due is None or due < self._keeper_due:
            self._keeper_due = due
            self.after(seconds, self._turn, due)

    def _turn(self, due):
        if due != self._keeper_due:
            return
        self._keeper_due = None
        if self.keeper is None:
            return
        try:
            pause = self.keeper.turn()
        except Killed:
            self.world.story.note(f"the keeper of {self.name} dies in a system call")
            pause = None
        if pause is None:
            self.kill_keeper()
        else:
            self.wake_keeper(None if self.ready() else pause + 1e-4)
