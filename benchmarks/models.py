"""Time naive Bayes, kNN and clustering against scikit-learn, fastcluster and, if installed, faiss.

inducer starts from a polars frame. The peers get arrays that are already encoded and scaled.
Each time is the minimum of several runs.
"""

import argparse
import importlib.util
import logging
import tracemalloc
from functools import partial
from pathlib import Path

import fastcluster
import numpy as np
import polars as pl
from peers import cast_strings_to_enums, encode_categories
from sklearn.cluster import KMeans
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from timing import time_call

import inducer

ROW_COUNT = 1_000_000


def print_comparison(task, seconds, peer_name, peer_seconds, comment=""):
    """Print inducer's and the peer's seconds for `task`, and the speedup."""
    speedup = f"{peer_seconds / seconds:5.2f} times as fast"
    peer_timing = f"{peer_name:26}{peer_seconds:7.3f} s"
    print(f"{task:38}{seconds:7.3f} s  {peer_timing} {speedup}  {comment}", flush=True)


def compute_z_scores(frame):
    """Return `frame` as a float64 array with standardized columns."""
    values = frame.to_numpy().astype(np.float64, order="C")
    return (values - values.mean(axis=0)) / values.std(axis=0)


def benchmark_naive_bayes(table_name, table):
    """Print the times to fit and predict on `table`, against scikit-learn's naive Bayes."""
    features = table[:, :-1]
    numeric_features = features.select(pl.selectors.numeric()).to_numpy().astype(float, order="C")
    categorical_columns = [
        encode_categories(column) - 1 for column in features if not column.dtype.is_numeric()
    ]
    labels = encode_categories(table[:, -1]).to_numpy()
    gaussian_peer = GaussianNB()
    peer_inputs = [(gaussian_peer, numeric_features)]
    if categorical_columns:
        peer_inputs.append((CategoricalNB(), np.column_stack(categorical_columns)))

    def fit_peers():
        return [peer.fit(inputs, labels) for peer, inputs in peer_inputs]

    def predict_with_peers():
        # Every peer's joint probability includes the prior, which must count only once.
        extra_log_priors = np.log(gaussian_peer.class_prior_) * (len(peer_inputs) - 1)
        log_joint = sum(peer.predict_joint_log_proba(inputs) for peer, inputs in peer_inputs)
        return (log_joint - extra_log_priors).argmax(axis=1)

    task = f"bayes, {table_name}"
    fit_seconds, model = time_call(lambda: inducer.learn(table, learner="bayes"), 5)
    peer_fit_seconds, _ = time_call(fit_peers, 5)
    print_comparison(f"{task}: learn", fit_seconds, "scikit-learn", peer_fit_seconds)
    predict_seconds, predicted = time_call(lambda: model.predict(table), 5)
    peer_predict_seconds, peer_predicted = time_call(predict_with_peers, 5)
    agreement = np.mean(encode_categories(predicted).to_numpy() - 1 == peer_predicted)
    comment = f"{agreement:.2%} agreement"
    print_comparison(
        f"{task}: predict", predict_seconds, "scikit-learn", peer_predict_seconds, comment
    )
    total_seconds = fit_seconds + predict_seconds
    peer_total_seconds = peer_fit_seconds + peer_predict_seconds
    print_comparison(f"{task}: both", total_seconds, "scikit-learn", peer_total_seconds)


def benchmark_knn(table_name, table, query_count, peer_algorithms):
    """Time fitting and predicting together, because either step may build the search index."""
    train_table, test_table = table.head(-query_count), table.tail(query_count)
    features = compute_z_scores(table[:, :-1])
    labels = encode_categories(table[:, -1]).to_numpy()
    train_features, test_features = features[:-query_count], features[-query_count:]
    train_labels, test_labels = labels[:-query_count], labels[-query_count:]

    def fit_and_predict():
        return inducer.learn(train_table, learner="knn").predict(test_table)

    def fit_and_predict_with_peer(peer):
        return peer.fit(train_features, train_labels).predict(test_features)

    seconds, predicted = time_call(fit_and_predict, 5)
    peer_timings = []
    for algorithm in peer_algorithms:
        for job_count in (None, -1):
            peer = KNeighborsClassifier(algorithm=algorithm, n_jobs=job_count)
            peer_seconds, peer_predicted = time_call(partial(fit_and_predict_with_peer, peer), 5)
            peer_timings.append((peer_seconds, algorithm))
    tracemalloc.start()
    fit_and_predict()
    peak_megabytes = tracemalloc.get_traced_memory()[1] >> 20
    tracemalloc.stop()

    task = f"knn, {table_name}"
    accuracy = np.mean(predicted.to_numpy() == test_table[:, -1].to_numpy())
    peer_accuracy = np.mean(peer_predicted == test_labels)
    comment = f"accuracy {accuracy:.2%} against {peer_accuracy:.2%}; {peak_megabytes} MB"
    min_peer_seconds, fastest_algorithm = min(peer_timings)
    print_comparison(task, seconds, f"scikit-learn {fastest_algorithm}", min_peer_seconds, comment)
    if "brute" in peer_algorithms and importlib.util.find_spec("faiss"):
        import faiss

        search = partial(
            faiss.knn, test_features.astype(np.float32), train_features.astype(np.float32), 5
        )
        print_comparison(task, seconds, "faiss, 32-bit, no vote", time_call(search, 5)[0])


def generate_gaussian_table(row_count, column_count):
    """Return independent normal columns and a class; no search index can skip rows in them."""
    features = np.random.default_rng(0).normal(size=(row_count, column_count))
    labels = pl.Series(features[:, 0] + features[:, 1] > 0).cast(pl.String)
    return pl.DataFrame(features).with_columns(y=labels)


def benchmark_kmeans(table_name, table, cluster_count):
    """Print the time to cluster `table`, against scikit-learn from the same centroids."""
    features = compute_z_scores(table)
    centroid_indices = np.random.default_rng(0).choice(table.height, cluster_count, replace=False)
    seconds, model = time_call(
        lambda: inducer.learn(table, learner="kmeans", start=table[centroid_indices]), 2
    )
    peer = KMeans(
        cluster_count, init=features[centroid_indices], n_init=1, tol=0, algorithm="lloyd"
    )
    peer_seconds, _ = time_call(lambda: peer.fit(features), 2)
    task = f"kmeans, {table_name}, k = {cluster_count}"
    comment = f"{peer.n_iter_} iterations; inertia {model.inertia:.2f} against {peer.inertia_:.2f}"
    print_comparison(task, seconds, "scikit-learn Lloyd", peer_seconds, comment)


def benchmark_hierarchical_clustering(table_name, table):
    """Print the time to cluster `table` with each linkage, against fastcluster."""
    features = compute_z_scores(table)
    for linkage in ("single", "complete", "average", "ward"):
        learn_model = partial(inducer.learn, table, learner="hierarchy", linkage=linkage, k=5)
        seconds, _ = time_call(learn_model, 3)
        peer_functions = [fastcluster.linkage]
        if linkage in ("single", "ward"):
            peer_functions.append(fastcluster.linkage_vector)
        peer_seconds, function_name = min(
            (time_call(partial(function, features, linkage), 3)[0], function.__name__)
            for function in peer_functions
        )
        task = f"hierarchy, {table_name}, {linkage}"
        print_comparison(task, seconds, f"fastcluster {function_name}", peer_seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loans", type=Path, help="a mixed-type CSV table of over a million rows")
    parser.add_argument("letter", type=Path, help="a numeric table, with the class last")
    parser.add_argument("--only", default="bayes,knn,kmeans,hierarchy")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    loans = pl.read_csv(arguments.loans).drop_nulls()
    letter = inducer.read_table(arguments.letter)
    numeric_loans = loans.select(pl.selectors.numeric())
    loan_labels = loans[:, -1:]
    enum_loans = cast_strings_to_enums(loans.head(ROW_COUNT))
    if "bayes" in arguments.only:
        column_names = [*numeric_loans.columns, *loan_labels.columns]
        benchmark_naive_bayes("numbers", enum_loans.select(column_names))
        benchmark_naive_bayes("mixed", enum_loans)
        benchmark_naive_bayes("mixed, from text", loans.head(ROW_COUNT))
    if "knn" in arguments.only:
        benchmark_knn("letter", letter, letter.height // 5, ("brute", "kd_tree"))
        narrow_loans = numeric_loans[:, :3].hstack(loan_labels)
        benchmark_knn("3 numbers", narrow_loans, ROW_COUNT // 10, ("kd_tree",))
        for column_count in (50, 300):
            wide_table = generate_gaussian_table(24_000, column_count)
            benchmark_knn(f"{column_count} numbers", wide_table, 4000, ("brute",))
    if "kmeans" in arguments.only:
        benchmark_kmeans("6 numbers", numeric_loans.head(ROW_COUNT), 8)
        benchmark_kmeans("3 numbers", numeric_loans[:ROW_COUNT, :3], 32)
    if "hierarchy" in arguments.only:
        benchmark_hierarchical_clustering("6 numbers", numeric_loans.head(10_000))
        benchmark_hierarchical_clustering("letter", letter[:10_000, :-1])


if __name__ == "__main__":
    main()
