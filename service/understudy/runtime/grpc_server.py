"""The former way to build a server."""

from google.protobuf.descriptor import ServiceDescriptor

from understudy.runtime.event_log import EventLog
from understudy.runtime.listener import Listener
from understudy.runtime.server import Server
from understudy.runtime.threads import Pool


def GrpcServer(listener: Listener, service: ServiceDescriptor, pool: Pool, most: int) -> Server:
    return Server(listener, service, pool, most, EventLog().__enter__())
