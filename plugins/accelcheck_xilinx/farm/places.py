"""Boards from a labgrid coordinator.

labgrid never frees a place by itself. So a holder touches its place at each beat, and any job frees a place of ours
that has gone untouched for its lease. Ages come from the coordinator's own clock, which no skew between hosts upsets.
"""

import contextlib
import queue
import re
import socket
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import grpc
import pydantic
from labgrid.remote.generated import labgrid_coordinator_pb2 as messages
from labgrid.remote.generated.labgrid_coordinator_pb2_grpc import CoordinatorStub

from accelcheck import BadInput
from accelcheck.plugin import all_targets, process
from accelcheck_xilinx.farm.lease import BoardFault, LeaseLost, Listing, Unreachable
from accelcheck_xilinx.farm.settings import Address, Labgrid

ASIDE_TAG = "accelcheck_aside"
_OUR_HOLDER = re.compile(r".*/accelcheck-(?P<seconds>[\d.]+)s-[0-9a-f]+")
_DEFAULT_PORT = 20408
_REFUSALS = (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.INVALID_ARGUMENT)


class Coordinator:
    def __init__(self, settings: Labgrid, lease_seconds: float) -> None:
        given = settings.coordinator
        self.address = given if re.search(r":\d+$", given) else f"{given}:{_DEFAULT_PORT}"
        self.tag, self.lease_seconds = settings.tag, lease_seconds
        self._first_seen: dict[tuple[str, float], float] = {}
        self._targets = {
            spelling.lower(): target.name
            for target in all_targets().values()
            for spelling in (*target.aliases, target.name)
        }

    @contextlib.contextmanager
    def connect(self) -> Iterator[Any]:
        # The coordinator tells clients apart by their connection, which gRPC would otherwise share.
        with grpc.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
            try:
                yield CoordinatorStub(channel)
            except grpc.RpcError as error:
                raise Unreachable(f"the labgrid coordinator at {self.address} failed: {error.details()}") from None

    def call(self, method: str, **fields: Any) -> Any:
        with self.connect() as stub:
            return getattr(stub, method)(getattr(messages, f"{method}Request")(**fields), timeout=self.lease_seconds)

    def boards(self) -> list[Listing]:
        places = self.call("GetPlaces").places
        now = max((place.changed for place in places), default=0.0)
        return [self._listing(place, now) for place in places if self.tag in place.tags]

    def _listing(self, place: Any, newest_change: float) -> Listing:
        first_seen = self._first_seen.setdefault((place.name, place.changed), time.monotonic())
        untouched = max(newest_change - place.changed, time.monotonic() - first_seen)
        holder = place.acquired or ("a reservation" if place.reservation else None)
        if (ours := _OUR_HOLDER.fullmatch(place.acquired)) and untouched > float(ours["seconds"]):
            # With `fromuser` this does nothing if the place has changed hands meanwhile.
            self.call("ReleasePlace", placename=place.name, fromuser=place.acquired)
            holder = None
        target = place.tags[self.tag]
        return Listing(
            place.name, self._targets.get(target.lower(), target), holder, place.tags.get(ASIDE_TAG), untouched
        )

    def take(self, name: str) -> PlaceLease | None:
        holder = f"{socket.gethostname()}/accelcheck-{self.lease_seconds:g}s-{uuid.uuid4().hex[:12]}"
        with self.connect() as stub, self._session(stub, holder) as services:
            try:
                stub.AcquirePlace(messages.AcquirePlaceRequest(placename=name), timeout=self.lease_seconds)
            except grpc.RpcError as error:
                if error.code() in _REFUSALS:
                    return None
                raise
        try:
            return PlaceLease(self, name, holder, _address(name, self.place(name), services))
        except BaseException:
            self.call("ReleasePlace", placename=name, fromuser=holder)
            raise

    @contextlib.contextmanager
    def _session(self, stub: Any, holder: str) -> Iterator[dict[str, Any]]:
        """Names this connection `holder`. Gives the parameters of every NetworkService, by its path."""
        outgoing: queue.SimpleQueue[Any] = queue.SimpleQueue()
        outgoing.put(messages.ClientInMessage(startup=messages.StartupDone(version="accelcheck", name=holder)))
        outgoing.put(messages.ClientInMessage(subscribe=messages.Subscribe(all_resources=True)))
        outgoing.put(messages.ClientInMessage(sync=messages.Sync(id=1)))
        stream = stub.ClientStream(iter(outgoing.get, None), timeout=2 * self.lease_seconds)
        try:
            services = {}
            for message in stream:
                for update in message.updates:
                    resource = update.resource
                    if resource.cls == "NetworkService":
                        path = resource.path
                        key = f"{path.exporter_name}/{path.group_name}/{resource.cls}/{path.resource_name}"
                        services[key] = resource.params
                if message.HasField("sync"):
                    break
            yield services
        finally:
            outgoing.put(None)
            stream.cancel()

    def place(self, name: str) -> Any:
        return next((place for place in self.call("GetPlaces").places if place.name == name), messages.Place())


def _address(name: str, place: Any, services: dict[str, Any]) -> Address:
    found = next((services[path] for path in place.acquired_resources if path in services), None)
    if found is None:
        # An exporter leaves when the coordinator restarts, and is back a moment later.
        raise Unreachable(f"the place {name} has no NetworkService; is its exporter running?")
    port = found["port"].int_value or found["port"].uint_value if "port" in found else None
    try:
        return Address(host=found["address"].string_value, user=found["username"].string_value, port=port)
    except pydantic.ValidationError as error:
        raise BadInput(f"the NetworkService of the place {name}: {error.errors()[0]['msg']}") from None


class PlaceLease:
    def __init__(self, coordinator: Coordinator, name: str, holder: str, address: Address) -> None:
        self.coordinator, self.name, self.holder, self.address = coordinator, name, holder, address
        self._confirmed = time.monotonic()
        self._lost: str | None = None
        self._ended = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def _beat(self) -> None:
        while not self._lost and not self._ended.wait(self.coordinator.lease_seconds / 10):
            with contextlib.suppress(Unreachable):
                self._tag({})

    def _tag(self, tags: dict[str, str]) -> None:
        """Setting tags, even none, marks the place as changed."""
        asked = time.monotonic()
        holder = self.coordinator.place(self.name).acquired
        if holder == self.holder:
            self.coordinator.call("SetPlaceTags", placename=self.name, tags=tags)
            self._confirmed = asked
        else:
            self._lost = f"{holder} holds it now" if holder else "it was released, or the coordinator restarted"

    def check(self) -> None:
        # Give up before anyone else may free the place.
        if time.monotonic() - self._confirmed > 0.8 * self.coordinator.lease_seconds:
            self._lost = self._lost or "the coordinator has not confirmed the lease"
        if self._lost:
            raise LeaseLost(f"this job lost the place: {self._lost}")

    def power_cycle(self) -> None:
        host, user = self.holder.split("/")
        client = [sys.executable, "-c", "from labgrid.remote.client import main; main()"]
        finished = process.run(
            [*client, f"--coordinator={self.coordinator.address}", f"--place={self.name}", "power", "cycle"],
            limit=120,
            env={"LG_HOSTNAME": host, "LG_USERNAME": user},
        )
        if finished.status != 0:
            # The address of a power switch may hold its password.
            said = re.sub(r"\w+://\S+", "(address)", finished.tail(1))
            raise BoardFault(f"labgrid-client {finished.ending}: {said}")

    def set_aside(self, reason: str | None) -> None:
        with contextlib.suppress(Unreachable):
            self._tag({ASIDE_TAG: " ".join((reason or "").split())[:200]})

    def release(self) -> None:
        self._ended.set()
        self._heart.join()
        with contextlib.suppress(Unreachable):
            self.coordinator.call("ReleasePlace", placename=self.name, fromuser=self.holder)
