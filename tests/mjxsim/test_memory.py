import numpy as np
import pytest
import slider

import mjxsim
from train.replay.storage import Ring


def test_what_cannot_fit_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"10,000,000,000 worlds would need over .* GiB.*use fewer worlds"):
        mjxsim.Sim(slider.scene(), 10**10)
    with pytest.raises(ValueError, match=r"frames of 8192x8192 would need .*fewer worlds, pixels"):
        mjxsim.Sim(slider.scene(), 100_000).camera("top", width=8192, height=8192)
    with pytest.raises(ValueError, match="--memmap"):
        Ring(10**12).extend({"frame": np.zeros((1, 64), np.uint8)})
