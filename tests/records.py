"""How the files of tests/saved hold a model, and how a checkpoint is left behind."""

import pickle
from contextlib import suppress

import sklearn
import skops.io
from support import failing

from skftrl import fit_stream


def record_of(model, outputs):
    return {
        "pickle": pickle.dumps(model, protocol=4),
        "skops": skops.io.dumps(model, compression=8),
        "before": outputs,
    }


def model_in(record, container):
    content = record[container]
    # skops prints what it loads, and this setting makes that read every parameter.
    with sklearn.config_context(print_changed_only=False):
        if container == "pickle":
            return pickle.loads(content)
        return skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))


def crash_after(batches, model, checkpoint):
    with suppress(ConnectionError):
        fit_stream(model, failing(batches), checkpoint=checkpoint, checkpoint_every=0)
