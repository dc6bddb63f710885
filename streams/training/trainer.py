"""The trainer: from the histories and catalogue in Redis to a live model and fresh lists."""

import logging
from collections.abc import Callable
from datetime import timedelta

from encoder.errors import PatrecError
from encoder.parallel import meanwhile
from encoder.progress import Progress
from encoder.settings import EncoderSettings
from engine.model import Model
from engine.settings import EngineSettings
from engine.training.corpus import Corpus
from engine.training.gate import learn_through_gate
from engine.training.learning import Learner, NeighbourSource
from store.connection import Store
from store.patents.describing import describe_for_training
from store.patents.redis_catalogue import RedisCatalogue
from store.publishing import model_faults, models, registry
from store.publishing.lease import Lease
from store.publishing.registry import Manifest, Summary
from streams.live import LiveIndex
from streams.processor import Processor
from streams.settings import StreamSettings
from streams.sweep import from_other_model, sweep
from streams.training import citations
from streams.training.census import Census, drop_counted_views
from streams.training.schedule import Schedule

log = logging.getLogger(__name__)

# Longer than a dead trainer's lease can last.
_PATIENCE_SECONDS = 14


class Trainer:
    """`neighbours` makes the links of a baseline, in place of the autoencoder.

    `obey` carries out the erasures and merges that Redis may lack, before each training.
    """

    def __init__(
        self,
        store: Store,
        engine: EngineSettings,
        encoder: EncoderSettings,
        streams: StreamSettings,
        neighbours: NeighbourSource | None = None,
        obey: Callable[[], None] = lambda: None,
    ) -> None:
        self._obey = obey
        self._store = store
        self._engine = engine
        self._encoder = encoder
        self._streams = streams
        self._neighbours = neighbours

    def train(
        self,
        progress: Progress | None = None,
        *,
        force: bool = False,
        patience: float = _PATIENCE_SECONDS,
    ) -> Manifest:
        """Publish a model, and return once every stored list comes from it.

        With `force`, the model is not compared with the live one. `patience` is how many seconds
        it waits for another trainer to finish.
        """
        with Lease(self._store, patience) as lease:
            return self.train_under(lease, progress or (lambda _: None), force)

    def train_every(self, interval: timedelta, errand: Callable[[], object] = lambda: None) -> None:
        """Train whenever the last training is that old, whichever trainer did it."""
        Schedule(self, self._store, self._streams, interval, errand).run()

    def train_under(self, lease: Lease, progress: Progress, force: bool = False) -> Manifest:
        registry.refuse_if_held(self._store)
        era = self._store.state().era
        # First, so that a trainer which is killed at every upload does not fill Redis.
        registry.prune(self._store)
        try:
            self._obey()
            model, summary = self._learn(census := Census(self._store), progress, force)
            if census.holds_erased:  # Once only, so that erasures cannot starve training.
                del model
                model, summary = self._learn(Census(self._store), progress, force)
        except PatrecError as error:
            registry.record_training(self._store, "refused", str(error))
            raise
        except (MemoryError, RuntimeError) as error:
            # torch reports a lack of memory as a RuntimeError.
            reason = f"Training failed with {type(error).__name__}. It may need more memory."
            registry.record_training(self._store, "failed", reason)
            if isinstance(error, RuntimeError):
                log.exception("Training failed.")
            raise PatrecError(reason) from None
        if self._store.state().era != era:
            raise PatrecError("Redis went back in time during the training. Train again.")
        manifest = models.publish(self._store, model, summary, lease)
        del model  # The sweep loads its own.
        registry.record_training(self._store, "published", summary.gate.reason)
        drop_counted_views(self._store)
        self.sweep(lambda _: progress(1))
        citations.refresh_if_due(self._store)
        return manifest

    def _learn(self, census: Census, progress: Progress, force: bool) -> tuple[Model, Summary]:
        catalogue_position = self._store.state().catalogue
        corpus = census.take()
        catalogue = RedisCatalogue(self._store)
        # Describing is Python's work, and leaves another core idle.
        with meanwhile(Corpus.log, [corpus]) as logs:
            ids, facts = describe_for_training(catalogue, corpus.ids, self._engine.offices)
            next(logs)
        live = None if force else self._live_model()
        if not ids or (live and live.readers.any() and not corpus.readers):
            raise PatrecError("There is nothing to train on: send or import some views first.")
        # This scans every key, so it runs while Redis has nothing else to do for us.
        with meanwhile(model_faults.delete_strays, [self._store]) as deleted:
            learner = Learner(ids, facts, self._engine, self._encoder, self._neighbours)
            timeline, readers = learner.timeline(corpus.log()), corpus.readers
            del corpus  # As large as the timeline.
            outcome = learn_through_gate(learner, timeline, live, progress)
            next(deleted)
        if outcome.model is None:
            advice = " `patrec train --force` skips the comparison." if live else ""
            raise PatrecError(f"The new model was refused. {outcome.verdict.reason}{advice}")
        return outcome.model, Summary(
            model=self._encoder.model,
            readers=readers,
            patents=len(outcome.model.readers),
            views=int(outcome.model.readers.sum()),
            counted_until=census.counted_until,
            catalogue=catalogue_position,
            gate=outcome.verdict,
        )

    def _live_model(self) -> Model | None:
        try:
            return models.load(self._store, registry.manifest_of(self._store))
        except PatrecError:  # Any sound model is better than none, or than one that is unreadable.
            return None

    def sweep(self, progress: Callable[[int], None]) -> None:
        """Bring every stored list to the live model."""
        live = LiveIndex.current(self._store, self._engine)
        processor = Processor(self._store, self._engine, live)
        is_stale = from_other_model(live.version)
        del live  # The processor may move on to another.
        sweep(processor, is_stale, self._streams.sweep_rate, progress)
