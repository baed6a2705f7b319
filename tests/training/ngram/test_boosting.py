import lightgbm
import numpy as np

from icdserve.scoring.tree_ranker import DEPTH, evaluate_trees
from icdserve_training.ngram.boosting import convert_trees_to_arrays


def test_trees_as_arrays_agree_with_lightgbm():
    random = np.random.default_rng(0)
    rows = random.normal(size=(2000, 6)).astype(np.float32)
    labels = rows[:, 0] * rows[:, 1] + rows[:, 2] > 0
    settings = {"objective": "binary", "max_depth": DEPTH, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, labels), 30)
    arrays = convert_trees_to_arrays(
        [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    )
    np.testing.assert_allclose(
        evaluate_trees(rows, *arrays), booster.predict(rows, raw_score=True), atol=1e-5
    )
