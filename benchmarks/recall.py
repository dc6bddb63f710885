"""How many of the true nearest neighbours our two approximate searches find.

Co-view links are exact. A tie with the last true neighbour counts as found.
"""

import numpy as np
from scipy.sparse import csr_array

from benchmarks import catalogue
from benchmarks.fixture import Site
from benchmarks.sizes import Row, Rows
from benchmarks.traffic import MEDIAN_VIEWS, generated
from encoder.behaviour import ViewLog
from encoder.content_training import learn_content
from encoder.settings import EncoderSettings
from encoder.training import Encoder
from engine.arrays import Array
from patrec.sources import Source
from store.patents import records
from store.patents.describing import document_of

_ASKED = 200
_ROUNDING = 5e-7


def recall(site: Site) -> Rows:
    size, k = site.sizes.recall_patents, EncoderSettings().neighbours
    # With fewer, every term would fit its list of patents, and the search would be exact.
    listed = 4 * size
    unit = f"% of the {k} nearest among {{:,}} patents; peer: exact search"
    return {
        "recall_content": Row(_by_content(site, listed, k), 100, unit.format(listed)),
        "recall_cfae": Row(_by_embedding(size, k), 100, unit.format(size)),
    }


def _by_content(site: Site, size: int, k: int) -> float:
    catalogue.write(path := site.folder / "recall.csv", range(size))
    held = (records.apply(update, None) for update in Source().patents([str(path)]))
    documents = [document_of(record) for record in held if record]
    settings = EncoderSettings()
    index = learn_content(
        documents, np.ones(size, bool), settings.embedding_size // 2, settings, lambda _: None
    ).index
    shares = []
    for row in range(0, size, size // _ASKED):
        rows, exact = index.similarities(documents[row])
        found = index.nearest([documents[row]], k, [row]).similarities[0]
        shares.append(_share(found, exact[rows != row], k))
    return 100 * float(np.mean(shares))


def _by_embedding(size: int, k: int) -> float:
    bounds, rows, _ = generated(size, size, MEDIAN_VIEWS * size).histories
    views = csr_array((np.ones(len(rows), np.float32), rows, bounds), (size, size)).T.tocsr()
    # With one reader enough, no pair is banned.
    encoding = Encoder([None] * size, np.zeros(size, bool), EncoderSettings(model="cfae")).fit(
        ViewLog.undated(views), 1
    )
    shares = []
    for row in range(0, size, size // _ASKED):
        exact = np.delete(encoding.embeddings @ encoding.embeddings[row], row)
        shares.append(_share(encoding.link_similarities[encoding.link_targets == row], exact, k))
    return 100 * float(np.mean(shares))


def _share(found: Array, exact: Array, k: int) -> float:
    return np.count_nonzero(found >= np.partition(exact, -k)[-k] - _ROUNDING) / k
