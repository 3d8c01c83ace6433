"""SciPy reads SCIPY_ARRAY_API as it is imported, so test_other_libraries.py runs this apart."""

import sys

import numpy as np
from scipy import cluster, fft, integrate, special, stats

from nifty_cl.arrays import AnyArray, track_transfers

ON_A_DEVICE = [
    "special.erf(x)",
    "special.xlogy(x, y)",
    "special.gammainc(2.0, x)",
    "special.digamma(x)",
    "special.logsumexp(x, axis=1)",
    "special.softmax(x, axis=0)",
    "fft.rfft(x)",
    "fft.ifftn(x, norm='ortho')",
    "fft.fftshift(x)",
    "stats.zscore(x, axis=1)",
    "stats.skew(x)",
    "stats.gmean(x)",
    "stats.entropy(x, y)",
    "stats.sem(x)",
    "stats.ttest_ind(x, y).statistic",
    "stats.pearsonr(x, y, axis=1).pvalue",
    "cluster.vq.whiten(x)",
    "integrate.trapezoid(x, y)",
]
# These need ndarrays, or mix them in.
ON_THE_HOST = ["special.xlogy(x, h)", "fft.fft(x, workers=1)", "stats.ttest_ind(x, h).pvalue"]


def main(device_id):
    x, y = np.random.default_rng(0).uniform(0.1, 2, (2, 5, 6))
    modules = {module.__name__[6:]: module for module in (cluster, fft, integrate, special, stats)}
    plain = {"x": x, "y": y, "h": y}
    for where, texts in [(-1, ON_A_DEVICE + ON_THE_HOST), (device_id, ON_A_DEVICE)]:
        wrapped = {"x": AnyArray(x).at(where).lock(), "y": AnyArray(y).at(where).lock(), "h": y}
        for text in texts:
            with track_transfers() as log:
                found = eval(text, modules, wrapped)
            assert not log.copies, (text, log)
            if where >= 0:
                assert found.device_id == where, text
            wanted = eval(text, modules, plain)
            np.testing.assert_allclose(AnyArray(found).asnumpy(), wanted, 1e-9, 1e-13, err_msg=text)
    print("all agree")


if __name__ == "__main__":
    main(int(sys.argv[1]))
