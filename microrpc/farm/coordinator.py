"""One connection to a labgrid coordinator, through its gRPC interface.

labgrid's own client class prints, reads its command line, and takes its name from the environment.
"""

import contextlib
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from microrpc.errors import ConnectError
from microrpc.farm.places import Place, Resource
from microrpc.farm.routes import route_to_coordinator

# The coordinator serves one request at a time, and gives an exporter 10 s for each resource.
# A deadline that passed would abandon its work halfway.
_REQUEST_SECONDS = 60
_CHANNEL_OPTIONS = [
    # Find a dead connection, with no more pings than the coordinator puts up with.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A client is known by its TCP connection, so a new channel must not get an old one's.
    ("grpc.use_local_subchannel_pool", 1),
]


class Refused(ConnectError):
    """The coordinator answered, and said no."""


@dataclass(frozen=True)
class Reservation:
    token: str
    owner: str
    state: str
    """One of waiting, allocated, acquired, expired and invalid."""
    place: str | None


class Coordinator:
    """Follows the farm's state in a thread, which calls `on_change`."""

    def __init__(
        self, address: str, owner: str, timeout: float, on_change: Callable[[], None]
    ) -> None:
        import grpc  # type: ignore[import-untyped, unused-ignore]
        from labgrid.remote import common
        from labgrid.remote.generated import labgrid_coordinator_pb2, labgrid_coordinator_pb2_grpc
        from labgrid.util import labgrid_version

        self._grpc, self._common, self._messages = grpc, common, labgrid_coordinator_pb2
        self._address, self._owner, self._on_change = address, owner, on_change
        self.connected = True
        self._places: dict[str, Any] = {}
        self._resources: dict[tuple[str, str, str], Any] = {}
        self._state = threading.Condition()
        self._syncs_sent = self._syncs_answered = 0

        self._channel = grpc.insecure_channel(route_to_coordinator(address), _CHANNEL_OPTIONS)
        self._stub = labgrid_coordinator_pb2_grpc.CoordinatorStub(self._channel)
        self._outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._send(startup={"name": owner, "version": labgrid_version()})
        self._send(subscribe={"all_places": True})
        self._send(subscribe={"all_resources": True})
        stream = self._stub.ClientStream(iter(self._outbox.get, None))
        self._follower = threading.Thread(target=self._follow, args=[stream], daemon=True)
        self._follower.start()
        try:
            self._sync(timeout)
        except ConnectError:
            self.close()
            raise ConnectError(
                f"no labgrid coordinator answers at {address}. Set LG_COORDINATOR=HOST:PORT, or"
                " add ?coordinator=HOST:PORT to the target."
            ) from None

    def close(self) -> None:
        self._outbox.put(None)
        self._channel.close()
        self._follower.join()

    def _send(self, **message: object) -> None:
        self._outbox.put(self._messages.ClientInMessage(**message))

    def _follow(self, stream: Any) -> None:
        try:
            with contextlib.suppress(self._grpc.RpcError):
                for message in stream:
                    with self._state:
                        for update in message.updates:
                            self._apply(update)
                        self._syncs_answered = max(self._syncs_answered, message.sync.id)
                        self._state.notify_all()
                    if message.updates:
                        self._on_change()
        finally:
            with self._state:
                self.connected = False
                self._state.notify_all()
            self._on_change()

    def _apply(self, update: Any) -> None:
        match update.WhichOneof("kind"):
            case "place":
                self._places[update.place.name] = update.place
            case "del_place":
                self._places.pop(update.del_place, None)
            case "resource":
                self._resources[_key(update.resource.path)] = update.resource
            case "del_resource":
                self._resources.pop(_key(update.del_resource), None)

    def _sync(self, timeout: float) -> None:
        self._syncs_sent += 1
        self._send(sync={"id": self._syncs_sent})
        with self._state:
            self._state.wait_for(
                lambda: self._syncs_answered == self._syncs_sent or not self.connected, timeout
            )
            if self._syncs_answered != self._syncs_sent:
                raise self._gone()

    def _gone(self) -> ConnectError:
        self.connected = False
        return ConnectError(f"the coordinator at {self._address} stopped answering.")

    def places(self) -> dict[str, Place]:
        """As they are after all the requests so far."""
        self._sync(_REQUEST_SECONDS)
        with self._state:
            return {name: self._place(place) for name, place in self._places.items()}

    def holder(self, name: str) -> str:
        """As last heard. It costs no request."""
        with self._state:
            return str(self._places[name].acquired) if name in self._places else ""

    def _place(self, place: Any) -> Place:
        matches = [self._common.ResourceMatch.from_pb2(match) for match in place.matches]
        as_dict = self._common.build_dict_from_map
        resources = []
        for (exporter, group, name), it in self._resources.items():
            path = exporter, group, it.cls, name
            if match := next((match for match in matches if match.ismatch(path)), None):
                params = as_dict(it.extra) | as_dict(it.params)
                works = it.avail and it.acquired != "<broken>"  # `avail` follows a moment later
                resources.append(Resource(match.rename or name, it.cls, works, it.acquired, params))
        tags = {**place.tags, "name": place.name}
        return Place(
            place.name, [*place.aliases], tags, place.acquired, bool(place.reservation), resources
        )

    def _ask(self, what: str, **fields: object) -> Any:
        request = getattr(self._messages, f"{what}Request")(**fields)
        try:
            return getattr(self._stub, what)(request, timeout=_REQUEST_SECONDS)
        except self._grpc.RpcError as error:
            if error.code().name in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED"):
                raise self._gone() from None
            raise Refused(f"the coordinator says: {error.details()}") from None

    def _reservation(self, it: Any) -> Reservation:
        state = self._common.ReservationState(it.state).name
        return Reservation(it.token, it.owner, state, it.allocations.get("main"))

    def reserve(self, tags: dict[str, str], priority: float) -> Reservation:
        answer = self._ask("CreateReservation", filters={"main": {"filter": tags}}, prio=priority)
        return self._reservation(answer.reservation)

    def renew(self, reservation: Reservation) -> Reservation:
        """Without this, a reservation expires in a minute."""
        return self._reservation(self._ask("PollReservation", token=reservation.token).reservation)

    def reservations(self) -> list[Reservation]:
        """Everyone's."""
        return [self._reservation(it) for it in self._ask("GetReservations").reservations]

    def cancel(self, reservation: Reservation) -> None:
        with contextlib.suppress(Refused):  # it has gone already
            self._ask("CancelReservation", token=reservation.token)

    def reschedule(self) -> None:
        """Have free places handed out now, and not at the coordinator's next 15 s tick.

        There is no request for that, but any new reservation does it. No place has this name.
        """
        self.cancel(self.reserve({"name": ""}, 0))

    def acquire(self, place: str) -> None:
        self._ask("AcquirePlace", placename=place)

    def release(self, place: str) -> None:
        """The coordinator leaves alone a place that has passed to someone else."""
        self._ask("ReleasePlace", placename=place, fromuser=self._owner)


def _key(path: Any) -> tuple[str, str, str]:
    return path.exporter_name, path.group_name, path.resource_name
