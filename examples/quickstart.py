"""Build a tree, query it and classify with it, on generated data. Needs NumPy alone."""

import time

import numpy as np

import fastknn

rng = np.random.default_rng(0)
centres = rng.uniform(-4, 4, (10, 3))
y, y_test = rng.integers(0, 10, 1_000_000), rng.integers(0, 10, 100_000)
X, X_test = (centres[labels] + rng.normal(size=(len(labels), 3)) for labels in (y, y_test))

started = time.perf_counter()
tree = fastknn.build(X)
built = time.perf_counter()
distances, indices = fastknn.query(tree, X_test, 10)
queried = time.perf_counter()
predicted = fastknn.classify(tree, y, X_test, 10)
classified = time.perf_counter()

fastknn.show_config()
print(f"build     {len(X):>9,} points  {1000 * (built - started):6.1f} ms")
print(f"query     {len(X_test):>9,} points  {1000 * (queried - built):6.1f} ms")
print(f"classify  {len(X_test):>9,} points  {1000 * (classified - queried):6.1f} ms")
print(f"the first query's nearest row is {indices[0, 0]}, at {distances[0, 0]:.4f}")
print(f"accuracy {np.mean(predicted == y_test):.3f}")
