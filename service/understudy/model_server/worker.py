"""Sets up and runs one worker process of the model server."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from prometheus_client import Gauge

from understudy.model_server.live_models import LiveModels
from understudy.model_server.scorer import Scorer
from understudy.model_server.service import ModelService
from understudy.runtime.event_log import EventLog
from understudy.runtime.listener import Listener
from understudy.runtime.process.supervisor import private_folder
from understudy.runtime.server import Server
from understudy.runtime.threads import Pool, every
from understudy.shoppers.events import user_key_problems
from understudy.state.redis.connection import on_first_use
from understudy.state.replica.follower import POLL_SECONDS, Follower
from understudy.state.snapshot import Snapshot
from understudy.v1.model_pb2 import DESCRIPTOR
from understudy_models.errors import TryAgain, UserError
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender.bucket import ModelRoot

_SERVICE = DESCRIPTOR.services_by_name["ModelService"]
_BUCKET_POLL_SECONDS = 2.0  # S3 charges for each request.
_MAX_REQUEST_BYTES = 64 * 2**20  # A full batch of the largest requests that the gateway accepts.

_trained_at = Gauge(
    "understudy_model_trained_timestamp_seconds",
    "When the model that is being served was trained.",
    ["store"],
    multiprocess_mode="livemin",
)
_load_failures = Gauge(
    "understudy_model_load_failures",
    "Stores whose live version cannot be loaded.",
    multiprocess_mode="livemax",
)


@contextmanager
def running(
    listener: Listener, settings: tuple[ModelRoot, str | None, str], log: EventLog
) -> Iterator[Server]:
    root, redis_url, user_key = settings
    pseudonyms = Pseudonyms(user_key)
    snapshot = _follow(redis_url, pseudonyms, log)
    models = LiveModels(
        root, snapshot, pseudonyms, private_folder() if listener.workers > 1 else None
    )
    with suppress(TryAgain):  # If S3 is down, start anyway and keep polling for a model.
        models.poll()
    if models.problems and not models.by_store:
        raise UserError(next(iter(models.problems.values())))

    server = Server(listener, _SERVICE, Pool(8), _MAX_REQUEST_BYTES, log)
    server.add(ModelService(Scorer(models, pseudonyms)))
    announced: dict[str, str] = {}

    def load() -> None:
        problems = {}
        try:
            models.load()
        except UserError as error:
            problems["model folder"] = str(error)
        _load_failures.set(len(models.problems or problems))
        if isinstance(root, Path) and not root.is_dir():
            problems["model folder"] = f"waiting for {root} to be created"
        problems |= {f"model of {store}": why for store, why in models.problems.items()}
        log.track("models", problems)

    def refresh() -> None:
        models.restock()
        for store, live in models.by_store.items():
            _trained_at.labels(store).set(live.model.trained_at)
            if announced.get(store) != live.model.name:
                announced[store] = live.model.name
                log.emit("model_loaded", store=store, source=live.model.name)
        server.set_ready(bool(models.by_store))

    # Models load on their own thread, so that a hung S3 request cannot delay stock or block
    # updates.
    every(POLL_SECONDS if isinstance(root, Path) else _BUCKET_POLL_SECONDS, load, log)
    every(POLL_SECONDS, refresh, log).wait()
    with ExitStack() as stack:
        if listener.otlp_endpoint:
            from understudy.runtime.tracing import exporting

            stack.enter_context(exporting(listener.otlp_endpoint, "understudy-model"))
        stack.enter_context(server)
        yield server


def _follow(url: str | None, pseudonyms: Pseudonyms, log: EventLog) -> Callable[[], Snapshot]:
    """Polls Redis in the background, and returns a function that gives the latest shop state. With
    no Redis URL, the state is empty.
    """
    if not url:
        nothing_known = Snapshot()
        return lambda: nothing_known
    redis = on_first_use(url)
    follower = Follower(redis, None)

    def poll() -> None:
        follower.poll()
        log.track("store", follower.problems)

    every(5, lambda: log.track("user_key", user_key_problems(redis, pseudonyms)), log)
    every(POLL_SECONDS, poll, log).wait(5)
    return lambda: follower.snapshot
