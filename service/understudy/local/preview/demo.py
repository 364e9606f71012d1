"""The parts of the preview page that only `understudy up` has: sample shoppers, recording their
views, the gateway's log, and buttons that freeze or kill the model server.
"""

import random
import secrets
import signal
import time
from dataclasses import dataclass
from typing import Any

from understudy.client import UNREACHABLE, Event
from understudy.local.deployment import Service, logged
from understudy.local.preview.page import Preview, PreviewRequest, Routes

_EVENTS_ARRIVE_WITHIN = 0.5


@dataclass(frozen=True)
class Demo:
    preview: Preview
    shoppers: list[str]
    model: Service
    gateway: Service

    def routes(self) -> Routes:
        return self.preview.routes() | {
            "page": self._page,
            "state": lambda _: self.preview.state() | {"model": self.model.child.state},
            "shoppers": lambda _: self.shoppers,
            "view": self._view,
            "crowd": lambda _: self._crowd(),
            "freeze": lambda _: self.model.child.signal(signal.SIGSTOP),
            "kill": lambda _: self.model.child.kill(),
            "restore": lambda _: self._restore(),
        }

    def _page(self, question: PreviewRequest) -> dict[str, Any]:
        page = self.preview.page(question, counted=True)
        for widget in page["widgets"]:
            widget["events"] = self._events(widget["request_id"])
        return page

    def _events(self, request_id: str) -> list[Any]:
        deadline = time.monotonic() + _EVENTS_ARRIVE_WITHIN
        while True:
            events = logged(self.gateway.child, request_id)
            if time.monotonic() > deadline or any(e["event"] == "run_completed" for e in events):
                return events
            time.sleep(0.02)

    def _view(self, question: PreviewRequest) -> bool:
        event = Event(
            type="click" if question.request_id else "view",
            product_id=question.product_id,
            request_id=question.request_id,
            event_id=secrets.token_hex(8),
        )
        return self.preview.client.record_events([event], **question.shopper)

    def _crowd(self) -> None:
        """Sends requests for a guest and a few shoppers, so that the chart has traffic to show."""
        for user_id in ["", *random.choices(self.shoppers or [""], k=random.randint(3, 7))]:
            if self.preview.client.recommend(user_id=user_id) == UNREACHABLE:
                return

    def _restore(self) -> None:
        self.model.start_if_stopped()
        self.model.child.signal(signal.SIGCONT)
