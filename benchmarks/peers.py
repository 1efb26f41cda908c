"""What nimrod-ml is timed against. Each runs in its own process: peers.py NAME ARGUMENTS."""

import json
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

PAPER_SIZE, THRESHOLDS = 40_081, 40
SKIP = 8  # one in this many of the separate Keras models is trained, and their time scaled up
ROUND, MOST_ROUNDS, TOLERANCE = 100, 100, 0.01  # as in our own training


def uproot_read(path, threads):
    import uproot

    pool = ThreadPoolExecutor(int(threads))
    tree = uproot.open(
        path, array_cache=None, decompression_executor=pool, interpretation_executor=pool
    )["events"]
    for _ in tree.iterate(["Z", "A", "px", "py", "pz"], step_size=500_000):
        pass


def rdataframe_tables(out, path):
    """Hand a finished reduction's fits to macros/rdataframe_reduce.C."""
    from nimrod_ml.core.draws import Purpose, keys
    from nimrod_ml.core.nuclides import Nuclide, masses
    from nimrod_ml.engine.event_file import read_reduction
    from nimrod_ml.source import fitted_shares
    from nimrod_ml.source.calorimetry import unseen_particles
    from nimrod_ml.source.selectors import selector_for

    reduction = read_reduction(Path(out))
    config = reduction.config
    selector = selector_for(config, 0, reduction.calibrations[0])
    rules, shares = selector.landmarks, selector.share_tables[0]
    numbers = (
        rules.cut,
        rules.target_like,
        rules.fused,
        rules.projectile_like,
        fitted_shares.SHARE_STEP,
        fitted_shares.SHARE_BACKWARD,
        *shares.shape[1:],
        27,
        1.5 * reduction.neutron_temperature[0][0],
        *unseen_particles(reduction.fits, Nuclide(12, 27)),
        np.tanh(selector.beam.centre_of_mass_rapidity),
    )
    key = int(keys(config.seed, Purpose.ASSIGNMENT, 0)[0])
    Path(path).write_bytes(
        struct.pack("=Q13d", key, *numbers) + masses().tobytes() + shares.tobytes()
    )


def _scan_problem(out):
    """The events; and the distinct rows, with [side, row, threshold] counts to train and test."""
    import uproot

    from nimrod_ml.networks.runtime import start_tensorflow
    from nimrod_ml.transition.confusion import threshold_grid
    from nimrod_ml.transition.sample import RowIndex, Sample, groups_of

    start_tensorflow(1)
    events = uproot.open(f"{out}/events.root")["events"].arrays(
        ["zm", "ex_per_a"], entry_stop=PAPER_SIZE, library="np"
    )
    zm, ex = events["zm"], events["ex_per_a"]
    (index := RowIndex()).add(zm)
    sample = Sample(*index.finish(), ex, np.ones(len(ex)), groups_of(np.arange(len(ex)), 0))
    above = ex[:, None] >= threshold_grid(sample, THRESHOLDS)
    member = np.eye(len(sample.rows))[sample.row]
    training, test = (
        np.array([member[own].T @ side[own] for side in (~above, above)])
        for own in (~sample.is_test, sample.is_test)
    )
    return zm, ex, sample.rows, training, test


def _report(started, gap, steps, factor=1):
    seconds = factor * (time.process_time() - started)
    print(json.dumps({"seconds": seconds, "gap": float(gap), "steps": int(steps)}))


def our_scan(out, network):
    import nimrod_ml

    zm, ex, *_ = _scan_problem(out)
    started = time.process_time()
    scan = nimrod_ml.confusion_scan(zm, ex, network=network)
    _report(started, (scan.optimal - scan.accuracy).max(), scan.training_steps)


def _fit_until_settled(model, x, training):
    """Full-batch steps on the distinct rows, until the divergence has no trend; give the steps."""
    import tensorflow as tf
    import tf_keras as keras

    from nimrod_ml.networks.classifiers import has_settled

    divergences = []

    class StopWhenSettled(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            model(x)
            divergences.append(float(sum(model.losses)))
            model.stop_training = has_settled(divergences, TOLERANCE)

    events = training.sum(axis=0)
    shares = training[1] / np.maximum(events, 1)
    weight = events[:, 0] / events[:, 0].mean() * events.shape[1]  # Keras averages over both
    model.compile(
        keras.optimizers.legacy.Adam(0.01),
        keras.losses.BinaryCrossentropy(from_logits=True),
        steps_per_execution=ROUND,
    )
    batch = tf.data.Dataset.from_tensors((x, shares.astype("f4"), weight.astype("f4"))).repeat()
    model.fit(
        batch, steps_per_epoch=ROUND, epochs=MOST_ROUNDS, verbose=0, callbacks=[StopWhenSettled()]
    )
    return ROUND * len(divergences)


def keras_scan(out, network):
    """A DenseFlipout model for each threshold, or one with a head for each, with our priors."""
    zm, _, rows, training, test = _scan_problem(out)
    import tensorflow as tf
    import tensorflow_probability as tfp
    import tf_keras as keras

    tfd, events = tfp.distributions, training[..., 0].sum()

    def flipout(width, scale, activation=None):
        return tfp.layers.DenseFlipout(
            width,
            activation,
            kernel_prior_fn=lambda dtype, shape, *_: tfd.Independent(
                tfd.Normal(tf.zeros(shape), scale / int(shape[0]) ** 0.5), 2
            ),
            kernel_divergence_fn=lambda posterior, prior, _: (
                posterior.kl_divergence(prior) / events
            ),
        )

    keras.utils.set_random_seed(0)
    flipout(1, 1)  # its imports are not the peer's work
    started = time.process_time()
    x = ((rows - zm.mean(axis=0)) / zm.std(axis=0)).astype("f4")
    chosen = list(
        range(SKIP // 2, THRESHOLDS, SKIP) if network == "separate" else range(THRESHOLDS)
    )
    parts = [[i] for i in chosen] if network == "separate" else [chosen]
    calls, steps = [], []
    for own in parts:
        layers = [flipout(100, 0.6, "relu"), flipout(100, 0.6, "relu"), flipout(len(own), 1.5)]
        steps.append(_fit_until_settled(model := keras.Sequential(layers), x, training[..., own]))
        calls.append([model(x).numpy() > 0 for _ in range(10)])

    training, test = training[..., chosen], test[..., chosen]

    def accuracy(is_above):
        return np.where(is_above, test[1], test[0]).sum(axis=-2) / test[..., 0].sum()

    gaps = accuracy(training[1] > training[0]) - accuracy(np.concatenate(calls, axis=-1)).mean(0)
    _report(started, gaps.max(), np.median(steps), THRESHOLDS / len(chosen))


if __name__ == "__main__":
    peers = (uproot_read, rdataframe_tables, our_scan, keras_scan)
    {peer.__name__: peer for peer in peers}[sys.argv[1]](*sys.argv[2:])
