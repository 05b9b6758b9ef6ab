"""The HAR study: python docs/har_study.py "UCI HAR Dataset.zip" study.png"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import xpcluster as xc


def first_and_third(scores):
    return scores[:, [0, 2]]


def study(har, picture):
    activities = har.activity_names[har.y_train - 1]
    projection = make_pipeline(xc.PCA(3), FunctionTransformer(first_and_third))
    points = projection.fit_transform(har.X_train)

    # Half of all random starts end in a worse optimum, so the two methods share one.
    start = points[np.random.default_rng(2).choice(len(points), 3)]
    lloyd = xc.KMeans(3, init=start, tol=0).fit(points)
    descent = xc.GradientKMeans(3, "half_sqeuclidean", optimizer="gd", learning_rate=1, init=start, tol=1e-6).fit(
        points
    )
    print(f"Lloyd: J = {lloyd.inertia_ / 2:.2f} after {lloyd.n_iter_} iterations")
    print(f"Gradient descent: J = {descent.cost_:.2f} after {descent.n_iter_} iterations")
    print(pd.crosstab(activities, descent.labels_, rownames=["activity"], colnames=["cluster"]))

    figure = Figure((14, 3.8), layout="constrained")
    by_activity, by_cluster, costs = figure.subplots(1, 3)
    xc.plot.clusters(har.X_train, activities, components=(1, 3), ax=by_activity)
    xc.plot.clusters(har.X_train, descent.labels_, components=(1, 3), ax=by_cluster)
    xc.plot.cost_history({"Lloyd": lloyd.cost_history_ / 2, "gradient descent": descent}, ax=costs)
    figure.savefig(picture, dpi=80)

    classifier = LogisticRegression(max_iter=1000)
    hybrid = xc.ClusterwiseClassifier(make_pipeline(projection, descent), classifier)
    for name, model in (("One classifier", classifier), ("Hybrid", hybrid)):
        print(f"{name}: {model.fit(har.X_train, har.y_train).score(har.X_test, har.y_test):.2%} on the test subjects")


if __name__ == "__main__":
    study(xc.datasets.load_har(sys.argv[1]), sys.argv[2])
