import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import NearestNeighbors

from omoptwin.demo.planted import clustered_charts
from omoptwin.nn.training import generator
from omoptwin.studies.labels.graph import link
from omoptwin.studies.labels.line import line
from omoptwin.studies.labels.links import Links


def points(count, **options):
    rows = clustered_charts(count, 0, **options)
    return rows.drop("id", "truth").to_numpy().astype("f4", order="C"), rows["truth"].to_numpy()


@given(st.integers(2, 80), st.integers(1, 12), st.integers(0, 99))
def test_jaccard_is_that_of_the_sets(count, k, seed):
    # Few distinct values, so that many patients are equal.
    x = np.random.default_rng(seed).integers(0, 3, (count, 2)).astype("f4")
    neighbours, weights = link(x, np.ones(count, bool), k, 1)[1]
    sets = list(map(set, neighbours))
    assert all(len(own) == min(k, count - 1) and i not in own for i, own in enumerate(sets))
    expected = [
        [len(a & sets[j]) / len(a | sets[j]) for j in row]
        for a, row in zip(sets, neighbours, strict=True)
    ]
    assert weights == pytest.approx(np.array(expected))


def test_edges_are_symmetric_and_pruned():
    own = np.array([[1, 2], [0, 2], [0, 1], [0, 4], [1, 2]])
    edges = Links.jaccard(own, own).symmetric()
    assert edges.toarray()[0] == pytest.approx([0, 1 / 3, 1 / 3, 0, 0])
    assert edges[4, 1] == edges[1, 4] == pytest.approx(1 / 6)
    assert np.diff(edges.indptr)[3] == 0


def test_the_search_finds_the_true_neighbours_and_knows_how_many():
    x, in_graph = points(9000, clusters=3, features=10)[0], np.arange(9000) < 8000
    index, links = link(x, in_graph, 30, 1)
    assert index.probes < len(index.centroids)
    exact = NearestNeighbors(n_neighbors=30, algorithm="brute").fit(x[in_graph])
    true = np.vstack([exact.kneighbors()[1], exact.kneighbors(x[~in_graph])[1]])
    hits = (links.neighbours[:, :, None] == true[:, None]).any(2)
    assert min(hits[in_graph].mean(), hits[~in_graph].mean()) >= 0.95
    stated = index.recall(links.neighbours[in_graph], np.random.default_rng(0))
    assert stated == pytest.approx(hits[in_graph].mean(), abs=0.01)


def test_a_large_table_of_few_distinct_rows():
    x = np.random.default_rng(0).integers(0, 2, (6000, 2)).astype("f4")
    links = link(x, np.ones(6000, bool), 10, 1)[1]
    assert (x[links.neighbours] == x[:, None]).all()


def test_each_order_of_line_separates_clusters():
    x, cluster = points(900, clusters=6, classes=6)
    edges = link(x, np.ones(900, bool), 15, 1)[1].symmetric().tocoo()
    vectors = line((edges.row, edges.col, edges.data), 901, 8, 60, generator(1))
    assert not vectors[900].any()
    same = cluster[:, None] == cluster
    for order in np.split(vectors[:900], 2, 1):
        assert np.linalg.norm(order, axis=1) == pytest.approx(1, abs=1e-5)
        cosines = order @ order.T
        assert cosines[same].mean() > cosines[~same].mean() + 0.4
